use tokio::net::{TcpListener, TcpSocket};

/// Listens at the program's first argument, and prints the address.
pub fn listen() -> TcpListener {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(std::env::args().nth(1).expect("an address is needed").parse().unwrap()).unwrap();
    // The kernel cuts this down to its maximum, which gmp and Go have too. tokio's default is far less.
    let listener = socket.listen(i32::MAX as u32).unwrap();
    println!("{}", listener.local_addr().unwrap());
    listener
}
