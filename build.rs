//! With the `cuda` feature, links libtorch so that a binary finds it, and its CUDA half, without any variable set.
//!
//! Link arguments reach only a package's own binaries, so foldwise-neural links to this file for its tests.

fn main() {
    println!("cargo::rerun-if-env-changed=LIBTORCH");
    if std::env::var_os("CARGO_FEATURE_CUDA").is_none() {
        return;
    }
    let Ok(libtorch) = std::env::var("LIBTORCH") else {
        println!("cargo::error=the `cuda` feature needs LIBTORCH, PyTorch 2.11's folder: use scripts/build-cuda");
        return;
    };
    println!("cargo::rustc-link-arg=-Wl,-rpath,{libtorch}/lib");
    // Nothing calls this library, so the linker would drop it. It is what loads the CUDA kernels.
    println!("cargo::rustc-link-arg=-Wl,--no-as-needed");
    println!("cargo::rustc-link-arg=-ltorch");
}
