//! Goroutines call a client that is written for tokio, and a tokio task awaits the goroutines.
//!
//! It talks to a server of its own on the loopback interface, which answers each line in capitals.

use gmp::{chan, go};
use std::error::Error;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;

const WORKERS: usize = 3;
const TIMEOUT: Duration = Duration::from_secs(30);

async fn serve(listener: TcpListener) -> io::Result<()> {
    loop {
        tokio::spawn(answer(listener.accept().await?.0));
    }
}

async fn answer(mut stream: TcpStream) -> io::Result<()> {
    let mut line = String::new();
    BufReader::new(&mut stream).read_line(&mut line).await?;
    stream.write_all(line.trim_end().to_uppercase().as_bytes()).await
}

/// Stands for any async client library.
async fn shout(server: SocketAddr, word: &str) -> io::Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect(server).await?, String::new());
    stream.write_all(format!("{word}\n").as_bytes()).await?;
    stream.read_to_string(&mut reply).await?;
    Ok(reply)
}

/// Plain blocking code, in a goroutine.
fn work(tokio: Handle, server: SocketAddr, words: chan::Receiver<&str>) -> io::Result<Vec<String>> {
    // This sets a thread-local, which is the goroutine's own wherever it runs.
    let _tokio = tokio.enter();
    words.iter().map(|word| gmp::block_on(tokio::time::timeout(TIMEOUT, shout(server, word)))?).collect()
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let server = listener.local_addr()?;
    tokio::spawn(serve(listener));

    let (tx, rx) = chan::bounded(0);
    let workers: Vec<_> = (0..WORKERS).map(|_| go!(work(Handle::current(), server, rx.clone()))).collect();
    drop(rx);
    for word in ["goroutines", "and", "futures", "get", "along"] {
        tx.send_async(word).await?;
    }
    drop(tx);

    let mut replies = Vec::new();
    for worker in workers {
        replies.extend(worker.await??);
    }
    replies.sort();
    println!("{}", replies.join(" "));
    Ok(())
}
