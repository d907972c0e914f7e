package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func echo(size int) (float64, bool) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	clients := make([]net.Conn, *connections)
	for index := range clients {
		clients[index] = must(net.Dial("tcp", listener.Addr().String()))
		go echoBack(must(listener.Accept()))
	}
	return timed(func(int) {
		spawnEach(len(clients), func(index int) { call(clients[index], size/len(clients)) })
	})(size)
}

func echoBack(socket net.Conn) {
	buffer := make([]byte, 1024)
	for {
		must(socket.Write(buffer[:must(socket.Read(buffer))]))
	}
}

func call(socket net.Conn, trips int) {
	message, buffer := make([]byte, *echoBytes), make([]byte, 1024)
	for n := range trips {
		message[0] = byte(n)
		must(socket.Write(message))
		check(bytes.Equal(buffer[:must(io.ReadAtLeast(socket, buffer, len(message)))], message))
	}
}

// serveHTTP is the peer of gmp_server.
func serveHTTP(address string) {
	listener := must(net.Listen("tcp", address))
	fmt.Println(listener.Addr())
	plain, greeting := []string{"text/plain"}, []byte("Hello, World!\n")
	panic(http.Serve(listener, http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		if *backend != "" {
			query()
		}
		response.Header()["Content-Type"] = plain
		response.Write(greeting)
	})))
}

var backends struct {
	sync.Mutex
	idle []net.Conn
}

// query makes one call to the backend, on a connection from a pool that has no limit.
func query() {
	var socket net.Conn
	backends.Lock()
	if last := len(backends.idle) - 1; last >= 0 {
		socket, backends.idle = backends.idle[last], backends.idle[:last]
	}
	backends.Unlock()
	if socket == nil {
		socket = must(net.Dial("tcp", *backend))
	}
	message := []byte{1}
	must(socket.Write(message))
	must(io.ReadFull(socket, message))
	backends.Lock()
	backends.idle = append(backends.idle, socket)
	backends.Unlock()
}
