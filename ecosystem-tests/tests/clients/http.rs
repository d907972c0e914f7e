//! ureq and reqwest.

use crate::costs::check_clients;
use crate::crowd::Crowd;
use crate::parking::*;
use crate::support::*;
use crate::web_server;
use gmp::Context;
use gmp::net::with_context;
use std::net::SocketAddr;
use std::sync::Arc;
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

fn get(agent: &Agent, url: &str) -> Result<Vec<u8>, ureq::Error> {
    agent.get(url).call()?.body_mut().read_to_vec()
}

/// It trusts only this server, and uses no proxy.
fn agent(server: SocketAddr) -> Agent {
    let direct = || Agent::config_builder().proxy(None);
    let certificate = get(&direct().build().new_agent(), &format!("http://{server}/certificate")).unwrap();
    let roots = RootCerts::new_with_certs(&[Certificate::from_der(&certificate).to_owned()]);
    let tls = TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(web_server::ring());
    direct().tls_config(tls.build()).build().new_agent()
}

fn ureq_calls(crowd: &mut Crowd, server: SocketAddr, scheme: &str) {
    fn meet((agent, url): &(Agent, String), _: usize) {
        assert!(get(agent, url).unwrap().starts_with(b"/meet/"));
    }
    let shared = Arc::new((agent(server), format!("{scheme}://{server}/meet/{}", crowd.size + 1)));
    crowd.gather(&shared, meet);
    meet(&shared, 0);
}

#[test]
fn ureq_parks() {
    check_clients(web_server::http, |crowd, server| ureq_calls(crowd, server, "http"), 200);
}

#[test]
fn ureq_parks_with_tls() {
    check_clients(web_server::http, |crowd, server| ureq_calls(crowd, server, "https"), 200);
}

#[test]
fn ureq_is_stopped_and_its_agent_stays_usable() {
    let (_runtime, server) = web_server::http().unwrap();
    with_each_stop(move |runtime, stop| {
        for scheme in ["http", "https"] {
            let (agent, url) = (agent(server), |path| format!("{scheme}://{server}/{path}"));
            // This leaves a connection in the agent's pool.
            assert_eq!(runtime.run(|| get(&agent, &url("first"))).unwrap(), b"/first");
            let (lent, never) = (agent.clone(), url("never"));
            let error = stopped(runtime, stop, move || get(&lent, &never), || ()).unwrap_err();
            assert_eq!(error.into_io().raw_os_error(), Some(libc::ECANCELED));
            assert_eq!(runtime.run(|| get(&agent, &url("next"))).unwrap(), b"/next");
        }
    });
}

#[test]
fn ureq_takes_a_contexts_deadline_for_a_timeout() {
    if lacks_parking() {
        return;
    }
    let (_runtime, server) = web_server::http().unwrap();
    with_procs(2, move |runtime| {
        let (agent, url) = (agent(server), format!("https://{server}/never"));
        let (context, _cancel) = Context::background().with_timeout(ms(50));
        let error = runtime.run(|| with_context(&context, || get(&agent, &url))).unwrap_err();
        assert!(matches!(error, ureq::Error::Timeout(_)), "{error}");
    });
}

fn reqwest_client() -> reqwest::blocking::Client {
    reqwest::blocking::Client::builder().no_proxy().timeout(HANG).build().unwrap()
}

fn reqwest_meet((client, url): &(reqwest::blocking::Client, String), _: usize) {
    assert!(client.get(url).send().unwrap().text().unwrap().starts_with("/meet/"));
}

#[test]
fn reqwest_parks() {
    let calls = |crowd: &mut Crowd, server| {
        let shared = Arc::new((reqwest_client(), format!("http://{server}/meet/{}", crowd.size + 1)));
        crowd.gather(&shared, reqwest_meet);
        reqwest_meet(&shared, 0);
    };
    check_clients(web_server::http, calls, 200);
}

/// Its sockets belong to a thread of its own, for which the caller waits in `thread::park`.
#[test]
fn reqwest_goes_on_when_it_is_stopped() {
    let (_runtime, server) = web_server::http().unwrap();
    with_each_stop(move |runtime, stop| {
        let meeting = (reqwest_client(), format!("http://{server}/meet/2"));
        let lent = meeting.clone();
        let release = || {
            linger();
            reqwest_meet(&meeting, 0);
        };
        stopped(runtime, stop, move || reqwest_meet(&lent, 0), release);
    });
}
