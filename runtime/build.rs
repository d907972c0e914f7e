fn main() {
    cfg_aliases::cfg_aliases! {
        // Where gmp defines the C library's blocking functions.
        intercept: {
            all(
                feature = "intercept",
                target_os = "linux",
                target_env = "gnu",
                any(target_arch = "x86_64", target_arch = "aarch64"),
                not(target_feature = "crt-static")
            )
        },
    }
}
