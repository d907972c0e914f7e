package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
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

// serveHTTP is the peer of the http_server example.
func serveHTTP(address string) {
	listener := must(net.Listen("tcp", address))
	fmt.Println(listener.Addr())
	plain, greeting := []string{"text/plain"}, []byte("Hello, World!\n")
	panic(http.Serve(listener, http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		response.Header()["Content-Type"] = plain
		response.Write(greeting)
	})))
}
