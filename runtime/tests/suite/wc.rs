//! The `wc` example, run as a user would.

use crate::support::process::{Ended, run};
use crate::support::programs::{Scratch, example};
use crate::support::*;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

fn wc(path: &Path) -> Ended {
    run(Command::new(example("wc")).arg(path))
}

fn wc_with_64_descriptors(path: &Path) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -n 64 && exec "$0" "$1""#]).arg(example("wc")).arg(path);
    shell
}

#[test]
fn it_agrees_with_find_and_wc_on_every_kind_of_entry() {
    let tree = Scratch::new();
    tree.write("empty", "");
    tree.write("a/unfinished", "one\ntwo");
    tree.write("a/b/c/.hidden", "\n\n\n");
    tree.write("a/large", "a line\n".repeat(100_000));
    tree.write(OsStr::from_bytes(b"not \xff UTF-8/nor\n\xfe this"), b"\xff\0\n");
    fs::create_dir(tree.path().join("nothing")).unwrap();
    for (link, target) in [("to-file", "a/large"), ("a/circle", ".."), ("dangling", "gone"), ("endless", "/dev/zero")] {
        symlink(target, tree.path().join(link)).unwrap();
    }
    run(Command::new("mkfifo").arg(tree.path().join("pipe"))).assert_success();

    let ours = wc(tree.path());
    assert_eq!((&*ours.assert_success().stdout, &*ours.stderr), ("100005 700013 total\n", ""));
    let theirs =
        run(Command::new("sh").args(["-c", r#"find "$0" -type f -print0 | xargs -0 cat | wc -lc"#]).arg(tree.path()));
    assert_eq!(Vec::from_iter(theirs.stdout.split_whitespace()), ["100005", "700013"]);
}

#[test]
fn its_argument_may_be_a_file_or_a_link_and_need_not_be_utf8() {
    let tree = Scratch::new();
    let file = tree.write(OsStr::from_bytes(b"folder/\xff"), "one\ntwo\n");
    symlink("folder", tree.path().join("link")).unwrap();
    assert_eq!(wc(&file).assert_success().stdout, "2 8 total\n");
    assert_eq!(wc(&tree.path().join("link")).assert_success().stdout, "2 8 total\n");
}

#[test]
fn it_names_what_it_cannot_read_and_counts_the_rest() {
    let tree = Scratch::new();
    tree.write("readable", "one\n");
    // Permissions do not stop root, but a path beyond PATH_MAX stops everyone.
    let (file, folder) = ("f".repeat(250), "d".repeat(250));
    tree.write(format!("near/{file}"), "lost\n");
    tree.write(format!("near/{folder}/inner"), "lost\n");
    tree.write("near/short", "two\n");
    let mut far = tree.path().to_owned();
    while far.as_os_str().len() < 3900 {
        far.push("x".repeat(100));
    }
    fs::create_dir_all(&far).unwrap();
    fs::rename(tree.path().join("near"), far.join("far")).unwrap();

    let ended = wc(tree.path());
    assert_eq!((ended.status.code(), &*ended.stdout), (Some(1), "2 8 total\n"));
    assert_eq!(ended.stderr.lines().count(), 2);
    assert_contains(&ended.stderr, &format!("far/{file}: "));
    assert_contains(&ended.stderr, &format!("far/{folder}: "));
}

#[test]
fn it_names_an_argument_that_does_not_exist() {
    let ended = wc(&Scratch::new().path().join("missing"));
    assert_eq!(ended.status.code(), Some(1));
    assert_contains(ended.stderr, "missing: No such file");
}

#[test]
fn it_wants_exactly_one_argument() {
    for arguments in [&[][..], &["a", "b"]] {
        let ended = run(Command::new(example("wc")).args(arguments));
        assert_eq!((ended.status.code(), &*ended.stdout, &*ended.stderr), (Some(2), "", "usage: wc DIR\n"));
    }
}

#[test]
fn it_counts_a_hundred_thousand_files_with_64_descriptors() {
    let (tree, folders) = (Scratch::new(), scaled(200, 20));
    for folder in 0..folders {
        // Links are much quicker to make than files.
        let first = tree.write(format!("{folder}/0"), "line\n");
        (1..500).for_each(|file| fs::hard_link(&first, first.with_file_name(file.to_string())).unwrap());
    }
    let ended = run(&mut wc_with_64_descriptors(tree.path()));
    assert_eq!(ended.assert_success().stdout, format!("{} {} total\n", 500 * folders, 2500 * folders));
}

/// The stall is long enough for the runtime to go past `max_threads`.
#[test]
#[cfg_attr(static_libc, ignore = "a static binary loads no library")]
fn it_keeps_within_64_descriptors_when_reads_are_slow_or_stall() {
    const SLOW_READS: &str = r#"
        #include <sys/stat.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        static _Atomic int reads;
        ssize_t read(int file, void *buffer, size_t length) {
            struct stat about;
            if (fstat(file, &about) == 0 && about.st_size == 5) {
                int nth = reads++;
                usleep(nth >= 500 && nth < 532 ? 1500000 : 5000);
            }
            return syscall(SYS_read, file, buffer, length);
        }"#;
    let (tree, tools) = (Scratch::new(), Scratch::new());
    (0..1000).for_each(|file| _ = tree.write(format!("{}/{file}", file % 100), "line\n"));
    let ended = run(wc_with_64_descriptors(tree.path()).env("LD_PRELOAD", tools.c_library("slow", SLOW_READS)));
    assert_eq!((&*ended.assert_success().stdout, &*ended.stderr), ("1000 5000 total\n", ""));
}
