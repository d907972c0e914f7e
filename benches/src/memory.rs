//! Figures from `/proc`, with memory in bytes; `None` where there is no such thing.

/// The resident memory of a process plus its page tables, which scattered stacks make large.
pub fn footprint(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(field(&status, "VmRSS:")? + field(&status, "VmPTE:")?)
}

/// The same with that of its descendants, or zero.
pub fn family_footprint(pid: u32) -> u64 {
    let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    footprint(pid).unwrap_or(0) + children.split_whitespace().flat_map(str::parse).map(family_footprint).sum::<u64>()
}

/// What the machine can give out without swapping.
pub fn available() -> Option<u64> {
    field(&std::fs::read_to_string("/proc/meminfo").ok()?, "MemAvailable:")
}

/// How many threads this process has.
pub fn threads() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix("Threads:"))?.trim().parse().ok()
}

fn field(text: &str, label: &str) -> Option<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(label))?;
    Some(value.strip_suffix("kB")?.trim().parse::<u64>().ok()? * 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_read_in_bytes() {
        let status = "Name:\tbenches\nVmRSS:\t    2048 kB\n";
        assert_eq!(field(status, "VmRSS:"), Some(2 << 20));
        assert_eq!(field(status, "VmPTE:"), None);
    }
}
