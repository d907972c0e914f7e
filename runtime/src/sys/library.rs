//! The binary that the runtime is part of. That may be a shared library, which its host may try to unload.

/// Makes `dlclose` leave the library in memory. Signal handlers and the destructors of pthread keys point into it for
/// good: a handler that was installed after ours calls ours, so ours cannot be withdrawn.
pub fn keep_loaded() {
    #[cfg(all(unix, not(static_libc)))]
    // SAFETY: all zeros are a valid `Dl_info`, and the name in it lasts as long as this code does. With `RTLD_NOLOAD`
    // nothing is loaded, so no constructor runs.
    unsafe {
        let mut own: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr((keep_loaded as *const ()).cast(), &mut own) != 0
            && libc::dlopen(own.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE).is_null()
        {
            // It is the program itself. The message is not for the next caller of `dlerror`.
            libc::dlerror();
        }
    }
}

/// Whether the address is in this binary.
#[cfg(all(intercept, not(static_libc)))]
pub fn contains(address: *const std::ffi::c_void) -> bool {
    let base_of = |address| {
        // SAFETY: all zeros are a valid `Dl_info`, and the call only compares the address.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address, &mut info) != 0).then_some(info.dli_fbase)
        }
    };
    base_of(address).is_some_and(|base| Some(base) == base_of((contains as *const ()).cast()))
}

#[cfg(all(intercept, static_libc))]
pub fn contains(address: *const std::ffi::c_void) -> bool {
    // The linker defines both.
    unsafe extern "C" {
        static __ehdr_start: u8;
        static _end: u8;
    }
    (&raw const __ehdr_start..&raw const _end).contains(&address.cast())
}

/// `weak_symbol!("name": Type)` is the symbol's address, if the binary has it. The linker does not look for it in any
/// archive. It needs an unsafe block, in which `Type` is vouched for, and that is a function or a `NonNull`.
#[cfg(fibers)]
macro_rules! weak_symbol {
    ($name:literal: $type:ty) => {{
        let address: *const ();
        // Each only reads the symbol's entry in the global offset table.
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            concat!(".weak ", $name),
            concat!("mov {}, [rip + ", $name, "@GOTPCREL]"),
            out(reg) address,
            options(nostack, preserves_flags),
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            concat!(".weak ", $name),
            concat!("adrp {0}, :got:", $name),
            concat!("ldr {0}, [{0}, :got_lo12:", $name, "]"),
            out(reg) address,
            options(nostack, preserves_flags),
        );
        std::mem::transmute::<*const (), Option<$type>>(address)
    }};
}

/// Defines a C symbol as a jump to a Rust function. That takes assembly, because Rust cannot make a symbol weak or
/// hidden. The module needs a `#[used]` static too, or the linker may leave its object file out.
#[cfg(any(intercept, all(fibers, target_env = "musl")))]
macro_rules! define_weakly {
    ($name:ident = $function:path) => {
        $crate::sys::library::define_weakly!($name = $function, is_hidden: true, if true);
    };
    ($name:ident = $function:path, is_hidden: $is_hidden:expr, if $is_defined:expr) => {
        std::arch::global_asm!(
            ".if {is_defined}",
            // Link-time optimisation may put two versions into one file of assembly.
            concat!(".ifndef ", stringify!($name)),
            concat!(".pushsection .text.gmp_", stringify!($name), ",\"ax\",%progbits"),
            concat!(".weak ", stringify!($name)),
            ".if {is_hidden}",
            concat!(".hidden ", stringify!($name)),
            ".endif",
            concat!(".type ", stringify!($name), ",%function"),
            ".p2align 2",
            concat!(stringify!($name), ":"),
            ".cfi_startproc",
            ".if {is_x86}",
            "jmp {function}",
            ".else",
            "b {function}",
            ".endif",
            ".cfi_endproc",
            concat!(".size ", stringify!($name), ",.-", stringify!($name)),
            ".popsection",
            ".endif",
            ".endif",
            function = sym $function,
            is_defined = const $is_defined as u8,
            is_hidden = const $is_hidden as u8,
            is_x86 = const cfg!(target_arch = "x86_64") as u8,
        );
    };
}

#[cfg(any(intercept, all(fibers, target_env = "musl")))]
pub(crate) use define_weakly;
#[cfg(fibers)]
pub(crate) use weak_symbol;
