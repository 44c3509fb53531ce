/// It reuses freed columns and asks for huge pages, which the system's allocator does not. That saves a quick stage
/// nearly half of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    foldwise::cli::main(&foldwise::KINDS)
}
