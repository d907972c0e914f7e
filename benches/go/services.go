package main

// The group services, with the counterpart of src/services.rs.

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

func proxy(size int) (float64, bool) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	connect := func() (net.Conn, net.Conn) {
		return must(net.Dial("tcp", listener.Addr().String())), must(listener.Accept())
	}
	paths := make([]struct{ client, inner, outer, server net.Conn }, *proxyClients)
	for index := range paths {
		paths[index].client, paths[index].inner = connect()
		paths[index].outer, paths[index].server = connect()
	}
	return timed(func(int) {
		spawnEach(len(paths), func(index int) {
			path := paths[index]
			go relay(path.inner, path.outer)
			go relay(path.outer, path.inner)
			go echoBack(path.server)
			call(path.client, size/len(paths))
			path.client.Close()
		})
	})(size)
}

func relay(from, to net.Conn) {
	buffer := make([]byte, 1024)
	for {
		length, err := from.Read(buffer)
		if err == io.EOF {
			return
		}
		must(to.Write(buffer[:must(length, err)]))
	}
}

type post struct {
	number int
	text   string
}

func newPost(number int) *post {
	return &post{number, "post " + strconv.Itoa(number)}
}

func chat(size int) {
	var total atomic.Int64
	spawnEach(*rooms, func(int) { room(size / *rooms / *roomMembers, &total) })
	checkSum(int(total.Load()), size, *rooms**roomMembers)
}

func room(posts int, total *atomic.Int64) {
	var members sync.WaitGroup
	spoken, inboxes := make(chan *post, 1), make([]chan *post, *roomMembers)
	members.Add(len(inboxes))
	for member := range inboxes {
		inbox := make(chan *post, *subscriptionCapacity)
		inboxes[member] = inbox
		go func() {
			sum := 0
			for read := range inbox {
				check(strings.HasPrefix(read.text, "post"))
				if read.number*7919%len(inboxes) == member {
					spoken <- newPost(read.number + 1)
				}
				sum += read.number
			}
			total.Add(int64(sum))
			members.Done()
		}()
	}
	spoken <- newPost(0)
	for range posts {
		latest := <-spoken
		for _, inbox := range inboxes {
			inbox <- latest
		}
	}
	for _, inbox := range inboxes {
		close(inbox)
	}
	members.Wait()
}

func crawler(size int) {
	// Go would otherwise make four more system calls for each socket.
	server, dialer := net.ListenConfig{KeepAlive: -1}, net.Dialer{KeepAlive: -1}
	listener := must(server.Listen(context.Background(), "tcp", "127.0.0.1:0"))
	address := listener.Addr().String()
	go func() {
		for {
			go servePage(must(listener.Accept()))
		}
	}()
	frontier, pages := make(chan uint64, size), make(chan []byte, *crawlers)
	for range *crawlers {
		go func() {
			for number := range frontier {
				stream, page := must(dialer.Dial("tcp", address)), bytes.NewBuffer(make([]byte, 0, 2**pageBytes))
				must(stream.Write(binary.LittleEndian.AppendUint64(nil, number)))
				must(page.ReadFrom(stream))
				stream.Close()
				pages <- page.Bytes()
			}
		}()
	}
	frontier <- 0
	sum := 0
	for range size {
		page := <-pages
		check(len(page) == *pageBytes)
		for index := range *links {
			if link := binary.LittleEndian.Uint64(page[8*index:]); link < uint64(size) {
				sum += int(link)
				frontier <- link
			}
		}
	}
	checkSum(sum, size, 1)
}

func servePage(stream net.Conn) {
	defer stream.Close()
	page := make([]byte, *pageBytes)
	must(io.ReadFull(stream, page[:8]))
	number := int(binary.LittleEndian.Uint64(page))
	for index := range *links {
		binary.LittleEndian.PutUint64(page[8*index:], uint64(number**links+index+1))
	}
	must(stream.Write(page))
}

func treeWalk(size int) {
	checkXorshifted(walk(1, uint64(size)+1), size, *cacheRounds)
}

func walk(first, end uint64) uint64 {
	xor := xorshift(first, *cacheRounds)
	if first+1 == end {
		return xor
	}
	results, children := make(chan uint64, 4), 0
	for next, random := first+1, xor; next < end; children++ {
		random = xorshift(random, 1)
		from, to := next, next+1+random%((end-next+1)/2)
		go func() { results <- walk(from, to) }()
		next = to
	}
	for range children {
		xor ^= <-results
	}
	return xor
}

type sessionCall struct {
	number int
	reply  chan int
}

func sessions(size int) {
	ctx, cancel := context.WithCancel(context.Background())
	inboxes := make([]chan sessionCall, *sessionCount)
	for index := range inboxes {
		inboxes[index] = make(chan sessionCall, 1)
		go session(ctx, inboxes[index])
	}
	var total atomic.Int64
	spawnEach(*callers, func(caller int) {
		sum, random := 0, uint64(caller)+1
		for number := range size / *callers {
			reply := make(chan int, 1)
			inboxes[random%uint64(len(inboxes))] <- sessionCall{number, reply}
			sum += <-reply
			random = xorshift(random, 1)
		}
		total.Add(int64(sum))
	})
	checkSum(int(total.Load()), size, *callers)
	// The sessions are left behind, as they are in the peers.
	time.AfterFunc(*farOff, cancel)
}

func session(ctx context.Context, calls chan sessionCall) {
	idle := time.NewTimer(*farOff)
	for {
		select {
		case received := <-calls:
			received.reply <- received.number
			idle.Reset(*farOff)
		case <-ctx.Done():
			return
		case <-idle.C:
			panic("the session has expired")
		}
	}
}
