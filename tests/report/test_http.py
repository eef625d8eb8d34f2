"""Test the HTTP methods and headers with which the page is served."""

import socket
from http.client import HTTPConnection, RemoteDisconnected
from urllib.parse import urlsplit

import pytest

from sigsift.report.page import SelectionPage


def send_request(url, method, path="/"):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=30)
    connection.request(method, path)
    with connection.getresponse() as response:
        return response.status, response.headers, response.read()


def test_only_get_and_head_are_allowed(serve_page):
    url = serve_page(SelectionPage())
    for method in ("POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "PURGE"):
        code, headers, _ = send_request(url, method, "/selection")
        assert (code, headers["Allow"]) == (405, "GET, HEAD")
    codes = [
        send_request(url, "HEAD", path)[0] for path in ("/?x", "/metrics", "/readyz", "/other")
    ]
    assert codes == [200, 200, 503, 404]


def test_page_has_a_security_policy_and_head_returns_its_length_without_a_body(serve_page):
    url = serve_page(SelectionPage())
    _, headers, body = send_request(url, "GET")
    assert headers["Content-Type"] == "text/html; charset=utf-8"
    policy = set(headers["Content-Security-Policy"].split("; "))
    assert {"default-src 'none'", "frame-ancestors 'none'"} <= policy
    with socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=30) as connection:
        connection.sendall(b"HEAD / HTTP/1.0\r\n\r\n")
        head, _, head_body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    assert b"Content-Length: %d" % len(body) in head
    assert head_body == b""


def test_failing_route_is_logged_and_other_routes_still_respond(serve_page, caplog, monkeypatch):
    monkeypatch.setattr(SelectionPage, "render_html", lambda *_: 1 / 0)
    url = serve_page(SelectionPage())
    with pytest.raises(RemoteDisconnected):
        send_request(url, "GET")
    assert "ZeroDivisionError" in caplog.text
    assert send_request(url, "GET", "/healthz")[0] == 200
