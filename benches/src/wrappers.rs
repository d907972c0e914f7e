//! Puts other programs around a child, for `--cores` and `--count`.

use std::process::Command;

use crate::options::Options;

pub fn wrap(mut command: Command, options: &Options) -> Command {
    if let Some(cores) = &options.cores {
        command = prefix(&["taskset", "-c", cores], &command);
    }
    if let Some(event) = &options.count {
        // The kernel counts, and never stops the child as a tracer would. Killing perf must kill the child too.
        let perf = ["perf", "stat", "-x,", "--log-fd", "1", "-e", event, "setpriv", "--pdeathsig", "KILL"];
        command = prefix(&perf, &command);
    }
    command
}

/// The count in the output of a child under `--count`, whose first line is the child's own.
pub fn count(output: &str) -> Option<f64> {
    output.lines().skip(1).find_map(|line| line.split(',').next()?.parse().ok())
}

fn prefix(words: &[&str], inner: &Command) -> Command {
    let mut outer = Command::new(words[0]);
    outer.args(&words[1..]).arg(inner.get_program()).args(inner.get_args());
    outer.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_is_not_confused_with_the_figure() {
        assert_eq!(count("81.5\n4200,,raw_syscalls:sys_enter,912,100.00,,\n"), Some(4200.0));
        assert_eq!(count("81.5\n<not supported>,,cycles,0,100.00,,\n"), None);
    }
}
