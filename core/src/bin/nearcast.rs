//! The `nearcast` command.

fn main() {
    std::process::exit(nearcast::cli::main(std::env::args_os().skip(1)));
}
