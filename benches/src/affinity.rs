//! Confines a child to one CPU, for the group `one_cpu`.

/// Keeps this thread, and those that it starts later, on the CPU where it is now. `None` if the system cannot.
#[cfg(target_os = "linux")]
pub fn stay_on_this_cpu() -> Option<()> {
    // SAFETY: a `cpu_set_t` of zeros is the empty set, `CPU_SET` checks its index, and the kernel reads only as many
    // bytes as the set has.
    let status = unsafe {
        let mut cpus = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu().try_into().ok()?, &mut cpus);
        libc::sched_setaffinity(0, size_of_val(&cpus), &cpus)
    };
    (status == 0).then_some(())
}

#[cfg(not(target_os = "linux"))]
pub fn stay_on_this_cpu() -> Option<()> {
    None
}
