//! Child processes, for what aborts, reads the environment or measures the whole process; and those measures.

use super::{HANG, assert_contains};
use std::ffi::{OsStr, c_int, c_void};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::{env, fs, thread};

const IS_CHILD: &str = "GMP_TEST_CHILD";
const HAS_BEGUN: &str = "the child has begun";

/// Prepares to run `body` in a process of its own, any number of times.
///
/// That process runs the calling test from its start, and ends within this call. So a test has one such call, on its
/// own thread, before it does anything else.
pub fn child(body: impl FnOnce()) -> Child {
    if env::var_os(IS_CHILD).is_some() {
        println!("{HAS_BEGUN}");
        body();
        std::process::exit(0);
    }
    Child { test: thread::current().name().expect("a test's thread has its name").into() }
}

/// Runs `body` as [`child`] does, and fails if that does.
#[track_caller]
pub fn in_own_process(body: impl FnOnce()) {
    child(body).run().assert_success();
}

pub struct Child {
    test: String,
}

impl Child {
    pub fn run(&self) -> Ended {
        self.run_with::<&str>(&[])
    }

    /// With these variables added to the environment.
    pub fn run_with<V: AsRef<OsStr>>(&self, variables: &[(&str, V)]) -> Ended {
        let ended = run(self.command().arg("--nocapture").envs(variables.iter().map(|(name, value)| (name, value))));
        assert_contains(&ended.stdout, HAS_BEGUN);
        ended
    }

    /// The command that runs it, with its output captured by the test harness.
    pub fn command(&self) -> Command {
        let mut command = program(env::current_exe().unwrap());
        command.args([&self.test, "--exact", "--include-ignored"]).env(IS_CHILD, "1").env_remove("RUST_TEST_NOCAPTURE");
        command
    }
}

#[derive(Debug)]
#[must_use]
pub struct Ended {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn assert_success(&self) -> &Self {
        assert!(self.status.success(), "{}\n{}\n{}", self.status, self.stdout, self.stderr);
        self
    }

    #[cfg(unix)]
    #[track_caller]
    pub fn assert_signal(&self, signal: i32) -> &Self {
        use std::os::unix::process::ExitStatusExt;
        assert_eq!(self.status.signal(), Some(signal), "{}\n{}\n{}", self.status, self.stdout, self.stderr);
        self
    }
}

/// The emulator that starts programs which were built for another processor, if the tests run under one.
pub fn runner() -> Option<String> {
    env::var("GMP_TEST_RUNNER").ok()
}

/// A command for a program that was built for the same target as the tests.
pub fn program(path: impl AsRef<OsStr>) -> Command {
    let Some(runner) = runner() else { return Command::new(path) };
    let mut command = Command::new(runner);
    command.arg(path);
    command
}

/// Runs a command to its end, and fails if it hangs.
pub fn run(command: &mut Command) -> Ended {
    let process = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (id, (sender, receiver)) = (process.id(), mpsc::channel());
    thread::spawn(move || sender.send(process.wait_with_output().unwrap()));
    let output = receiver.recv_timeout(HANG).unwrap_or_else(|_| {
        #[cfg(unix)]
        // SAFETY: the call takes no pointer.
        unsafe {
            libc::kill(id as i32, libc::SIGKILL)
        };
        #[cfg(windows)]
        drop(Command::new("taskkill").args(["/f", "/pid", &id.to_string()]).output());
        panic!("{command:?} hangs: {:?}", receiver.recv());
    });
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ended { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// A number from `/proc/self/status`, in bytes if it is a size.
#[cfg(target_os = "linux")]
pub fn status(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap().trim();
    value.strip_suffix(" kB").map_or_else(|| value.parse().unwrap(), |size| size.parse::<usize>().unwrap() << 10)
}

#[cfg(target_os = "linux")]
pub fn threads() -> usize {
    status("Threads")
}

/// Without the pages of files, which the kernel loads and drops as it likes.
#[cfg(target_os = "linux")]
pub fn resident_bytes() -> usize {
    status("RssAnon")
}

#[cfg(target_os = "linux")]
pub fn mappings() -> usize {
    fs::read_to_string("/proc/self/maps").unwrap().lines().count()
}

/// How often the process's other threads have gone to sleep, and so how often they have been woken.
#[cfg(target_os = "linux")]
pub fn sleeps_of_other_threads() -> i64 {
    let sleeps = |who| {
        // SAFETY: all zeros are a valid `rusage`, which the call fills.
        unsafe {
            let mut usage = std::mem::zeroed();
            assert_eq!(libc::getrusage(who, &mut usage), 0);
            usage.ru_nvcsw
        }
    };
    sleeps(libc::RUSAGE_SELF) - sleeps(libc::RUSAGE_THREAD)
}

/// Lets the address space grow by `room` bytes at most, or with `None` as far as it may.
#[cfg(target_os = "linux")]
pub fn limit_address_space(room: Option<usize>) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to an `rlimit`.
    assert_eq!(unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) }, 0);
    limit.rlim_cur = room.map_or(limit.rlim_max, |room| (status("VmSize") + room) as _);
    // SAFETY: as above.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
}

/// The C library's `pthread_create`, for a test that defines its own.
///
/// # Safety
/// As for that function.
#[cfg(target_os = "linux")]
pub unsafe fn create_thread(id: *mut c_void, how: *mut c_void, start: *mut c_void, argument: *mut c_void) -> c_int {
    type Create = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void, *mut c_void) -> c_int;
    #[cfg(static_libc)]
    let real: Create = {
        unsafe extern "C" {
            fn __pthread_create(_: *mut c_void, _: *mut c_void, _: *mut c_void, _: *mut c_void) -> c_int;
        }
        __pthread_create
    };
    #[cfg(not(static_libc))]
    let real = {
        // SAFETY: the next definition is the C library's, which takes four pointers.
        static REAL: std::sync::LazyLock<Create> = std::sync::LazyLock::new(|| unsafe {
            std::mem::transmute::<*mut c_void, Create>(libc::dlsym(libc::RTLD_NEXT, c"pthread_create".as_ptr()))
        });
        *REAL
    };
    // SAFETY: the caller's promise.
    unsafe { real(id, how, start, argument) }
}
