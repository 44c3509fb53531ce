fn main() -> std::process::ExitCode {
    foldwise::cli::main(&foldwise::KINDS)
}
