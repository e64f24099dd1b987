//! The `iceberg-history` binary.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    datafusion_iceberg_history::run_shell(std::env::args_os())
}
