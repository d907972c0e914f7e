//! Other people's clients. A test whose client is not installed says so, and passes.

use crate::fixtures::*;
use std::process::Command;

pub fn is_installed(program: &str) -> bool {
    let is_installed = Command::new(program).arg("--version").output().is_ok();
    if !is_installed {
        eprintln!("skipped, since {program} is not installed");
    }
    is_installed
}

#[track_caller]
fn output(program: &str, arguments: &[&str]) -> String {
    process::run(Command::new(program).args(arguments)).assert_success().stdout.clone()
}

fn curl(arguments: &[&str]) -> String {
    let always = ["--disable", "--noproxy", "*", "--silent", "--show-error", "--write-out", " %{http_version}"];
    output("curl", &[&always, arguments].concat())
}

#[test]
fn curl_speaks_each_version() {
    if !is_installed("curl") {
        return;
    }
    let server = serve(echo);
    let url = format!("http://{}/", server.address);
    for (flag, version) in [("--http1.0", "1"), ("--http1.1", "1.1"), ("--http2-prior-knowledge", "2")] {
        assert_eq!(curl(&[flag, "--data", "hi", &url]), format!("hi {version}"));
    }
    // The upgrade to HTTP/2 in the clear is obsolete, and is ignored.
    assert_eq!(curl(&["--http2", "--data", "hi", &url]), "hi 1.1");
}

#[cfg(feature = "tls")]
#[test]
fn curl_speaks_both_versions_over_tls() {
    if !is_installed("curl") {
        return;
    }
    let (identity, scratch) = (crate::tls::Identity::new(), programs::Scratch::new());
    let server = Running::start(identity.bind(), echo);
    let (url, roots) = (format!("https://{}/", server.address), scratch.write("roots.pem", &identity.certificate));
    for (flag, version) in [("--http1.1", "1.1"), ("--http2", "2")] {
        assert_eq!(curl(&[flag, "--cacert", roots.to_str().unwrap(), "--data", "hi", &url]), format!("hi {version}"));
    }
}

#[test]
fn wrk_meets_no_errors() {
    if !is_installed("wrk") {
        return;
    }
    let server = serve(hello);
    let report = output("wrk", &["-t1", "-c50", "-d1s", "--timeout", "60s", &format!("http://{}/", server.address)]);
    assert_contains(&report, "Requests/sec");
    assert!(!report.contains("Socket errors") && !report.contains("Non-2xx"), "{report}");
    server.finish().unwrap();
}

#[test]
fn h2load_gets_every_response() {
    if !is_installed("h2load") {
        return;
    }
    let server = serve(hello);
    let url = format!("http://{}/", server.address);
    for protocol in ["h2c", "http/1.1"] {
        let report = output("h2load", &["-n2000", "-c4", "-m200", "--no-tls-proto", protocol, &url]);
        assert_contains(report, "2000 2xx");
    }
    server.finish().unwrap();
}
