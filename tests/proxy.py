"""A proxy in front of the S3 server, which counts requests, and delays, holds or fails them."""

import re
import socket
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

RESET = "reset"


class Proxy(socketserver.ThreadingTCPServer):
    """`on_request(method, target)` may wait, and may return RESET or what to answer with instead:
    a status, or a status and a body.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, upstream, delay, address):
        super().__init__((address, 0), _Connection)
        self.upstream, self.delay = upstream, delay
        self.url = f"http://{address}:{self.server_address[1]}"
        self.requests = []
        self.on_request = lambda method, target: None


@contextmanager
def proxy_to(url, delay=0.0, address="127.0.0.1"):
    with Proxy((urlsplit(url).hostname, urlsplit(url).port), delay, address) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        yield proxy
        proxy.shutdown()


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.upstream) as upstream:
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.pass_answers, args=[upstream], daemon=True).start()
            while (request := self.read_request()) and self.pass_on(request, upstream):
                pass
            upstream.shutdown(socket.SHUT_RDWR)

    def read_request(self):
        head = b""
        while (line := self.rfile.readline()).strip():
            head += line
        size = re.search(rb"(?im)^content-length: *(\d+)", head)
        return head and head + line + self.rfile.read(int(size[1]) if size else 0)

    def pass_on(self, request, upstream):
        method, target = request[:4096].decode("latin-1").split()[:2]
        self.server.requests.append((method, target))
        fault = self.server.on_request(method, target)
        time.sleep(self.server.delay)
        if fault == RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return False
        if fault:
            status, body = fault if isinstance(fault, tuple) else (fault, b"")
            head = b"HTTP/1.1 %d Fault\r\nContent-Length: %d\r\n\r\n" % (status, len(body))
            self.wfile.write(head + body)
        else:
            upstream.sendall(request)
        return True

    def pass_answers(self, upstream):
        with suppress(OSError):
            while data := upstream.recv(1 << 20):
                self.connection.sendall(data)
            self.connection.shutdown(socket.SHUT_RDWR)
