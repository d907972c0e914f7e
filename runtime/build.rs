fn main() {
    cfg_aliases::cfg_aliases! {
        // Where goroutines can have stacks that are switched in user space.
        fibers: { all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")) },
        // Where gmp defines the C library's blocking functions.
        intercept: { all(fibers, feature = "intercept", not(target_feature = "crt-static")) },
    }
}
