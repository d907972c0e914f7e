//! tungstenite.

use crate::costs::check_clients;
use crate::crowd::{Crowd, Waiter};
use crate::parking::*;
use crate::web_server;
use std::net::{SocketAddr, TcpStream};
use tungstenite::WebSocket;

fn connect(server: SocketAddr) -> WebSocket<TcpStream> {
    tungstenite::client(format!("ws://{server}"), TcpStream::connect(server).unwrap()).unwrap().0
}

fn ask(socket: &mut WebSocket<TcpStream>, path: &str) -> tungstenite::Result<Vec<u8>> {
    socket.send(path.into())?;
    Ok(socket.read()?.into_data().into())
}

#[test]
fn tungstenite_parks() {
    let calls = |crowd: &mut Crowd, server| {
        let path = format!("/meet/{}", crowd.size + 1);
        let meet = move || assert_eq!(ask(&mut connect(server), &path).unwrap(), path.as_bytes());
        (crowd.start)((0..crowd.size).map(|_| Box::new(meet.clone()) as Waiter).collect());
        meet();
    };
    check_clients(web_server::websockets, calls, 200);
}

#[test]
fn tungstenite_is_stopped() {
    let (_runtime, server) = web_server::websockets().unwrap();
    with_each_stop(move |runtime, stop| {
        let mut socket = connect(server);
        let result = stopped(runtime, stop, move || ask(&mut socket, "/never"), || ());
        assert!(matches!(&result, Err(tungstenite::Error::Io(error)) if error.raw_os_error() == Some(libc::ECANCELED)));
    });
}
