"""A proxy that adds what fake-gcs-server lacks. Usage: `python front.py PORT BACKEND_PORT`.

Sail and deltalake use the XML API, which the proxy translates. It forwards the JSON API unchanged. A test can
set rules that make requests fail. The proxy runs in its own process, and imports only the standard library.
"""

import json
import re
import sys
import threading
import time
import uuid
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit
from xml.etree import ElementTree
from xml.sax.saxutils import escape

JSON_API = ("/storage/v1/", "/download/", "/upload/", "/batch/", "/_internal/")
OWN_HEADERS = ("content-length", "transfer-encoding", "connection", "date", "server")
PAGE_SIZE = 1000

uploads = {}
written_at = {}
# The rules that a test can set:
# - `faults`: each has a `request` pattern and the `status` to return. `times` limits how often it fires, and
#   with `after` the backend handles the request first, as if only the response were lost.
# - `denied`: the permissions that testPermissions leaves out.
# - `paced`: allows one write per second to each object, as Cloud Storage does.
rules = {}
requests = []
injected = []
lock = threading.Lock()


def tags(**values):
    return "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in values.items())


def xml(root, inner):
    return 200, {"Content-Type": "application/xml"}, f"<{root}>{inner}</{root}>".encode()


def as_json(value, status=200):
    return status, {"Content-Type": "application/json"}, json.dumps(value).encode()


def failure(status):
    return as_json({"error": {"code": status, "message": "a fault that the test asked for"}}, status)


class Front(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.backend = HTTPConnection("127.0.0.1", int(sys.argv[2]))

    def log_message(self, *_):
        pass

    def ask(self, method, path, body=None, headers=None):
        self.backend.request(method, path, body, headers or {})
        answer = self.backend.getresponse()
        return answer.status, dict(answer.getheaders()), answer.read()

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def serve(self):
        self.body = self.read_body()
        self.query = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        status, headers, body = self.control() if self.path == "/_front" else self.under_rules()
        self.send_response(status)
        for name, value in headers.items():
            if name.lower() not in OWN_HEADERS:
                self.send_header(name, value)
        is_head = self.command == "HEAD"
        self.send_header("Content-Length", headers.get("Content-Length", 0) if is_head else len(body))
        self.end_headers()
        self.wfile.write(b"" if is_head else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = serve

    def control(self):
        if self.command == "PUT":
            rules.clear()
            rules.update(json.loads(self.body))
            requests.clear()
            injected.clear()
        return as_json({"requests": requests, "injected": injected})

    def under_rules(self):
        request = f"{self.command} {unquote(self.path)}"
        if self.path.startswith("/upload/") and (named := re.search(rb'"name": "(.*?)"', self.body[:2000])):
            request += f" {named[1].decode(errors='replace')}"
        with lock:
            requests.append(request)
            live = (each for each in rules.get("faults", []) if each.get("times", 1))
            fault = next((each for each in live if re.search(each["request"], request)), None)
            if fault:
                injected.append(fault["status"])
            if fault and "times" in fault:
                fault["times"] -= 1
            if rules.get("paced") and self.path.startswith("/upload/"):
                name = request.split()[-1]
                if time.monotonic() - written_at.get(name, 0) < 1:
                    injected.append(429)
                    return failure(429)
                written_at[name] = time.monotonic()
        if fault and fault.get("after"):
            self.answer()
        return failure(fault["status"]) if fault else self.answer()

    def answer(self):
        place = urlsplit(self.path).path
        if place.endswith("/iam/testPermissions"):
            asked = [value for name, value in parse_qsl(urlsplit(self.path).query) if name == "permissions"]
            return as_json({"permissions": [each for each in asked if each not in rules.get("denied", [])]})
        # Spark's connector renames files with `moveTo`, which the backend lacks.
        if moved := re.fullmatch(r"(/storage/v1/b/([^/]+)/o/.+)/moveTo/o/(.+)", place):
            source, bucket, target = moved.groups()
            copied = self.ask("POST", f"{source}/copyTo/b/{bucket}/o/{target}", b"{}")
            self.ask("DELETE", source)
            return copied
        if place.startswith(JSON_API):
            headers = {name: value for name, value in self.headers.items() if name.lower() not in OWN_HEADERS}
            return self.ask(self.command, self.path, self.body, headers)
        bucket, _, name = unquote(place[1:]).partition("/")
        if not name:
            return self.listing(bucket)
        if "uploads" in self.query or "uploadId" in self.query:
            return self.multipart(bucket, name)
        if self.command == "PUT":
            return self.store(bucket, name, self.body)
        path = f"/storage/v1/b/{bucket}/o/{quote(name, safe='')}"
        if self.command == "DELETE":
            return self.ask("DELETE", path)
        ranged = {"Range": self.headers["Range"]} if "Range" in self.headers else {}
        return self.ask(self.command, f"/download{path}?alt=media", headers=ranged)

    def store(self, bucket, name, data):
        assert "x-goog-copy-source" not in self.headers, "copying is not translated"
        query = {"uploadType": "media", "name": name}
        if generation := self.headers.get("x-goog-if-generation-match"):
            query["ifGenerationMatch"] = generation
        status, _, body = self.ask("POST", f"/upload/storage/v1/b/{bucket}/o?{urlencode(query)}", data)
        if status != 200:
            return status, {}, body
        stored = json.loads(body)
        return 200, {"ETag": f'"{stored["etag"]}"', "x-goog-generation": stored["generation"]}, b""

    def multipart(self, bucket, name):
        if "uploads" in self.query:
            uploads[upload := uuid.uuid4().hex] = {}
            return xml("InitiateMultipartUploadResult", tags(Bucket=bucket, Key=name, UploadId=upload))
        if self.command == "PUT":
            uploads[self.query["uploadId"]][self.query["partNumber"]] = self.body
            return 200, {"ETag": f'"{self.query["partNumber"]}"'}, b""
        parts = uploads.pop(self.query["uploadId"])
        if self.command == "DELETE":
            return 204, {}, b""
        numbers = ElementTree.fromstring(self.body).iterfind(".//{*}PartNumber")
        _, headers, _ = self.store(bucket, name, b"".join(parts[number.text] for number in numbers))
        status, _, body = xml("CompleteMultipartUploadResult", tags(Key=name, ETag=headers["ETag"]))
        return status, headers, body

    def listing(self, bucket):
        after = self.query.get("start-after", "")
        query = {
            "prefix": self.query.get("prefix", ""),
            "delimiter": self.query.get("delimiter", ""),
            "startOffset": after,
            "pageToken": self.query.get("continuation-token", ""),
            "maxResults": self.query.get("max-keys", PAGE_SIZE),
        }
        status, _, body = self.ask("GET", f"/storage/v1/b/{bucket}/o?{urlencode(query)}")
        if status != 200:
            return status, {}, body
        page = json.loads(body)
        objects = [
            tags(
                Key=each["name"],
                Size=each.get("size", 0),
                LastModified=each["updated"],
                ETag=f'"{each["etag"]}"',
            )
            for each in page.get("items", [])
            if each["name"] != after
        ]
        inner = [f"<Contents>{each}</Contents>" for each in objects]
        inner += [
            f"<CommonPrefixes>{tags(Prefix=each)}</CommonPrefixes>" for each in page.get("prefixes", [])
        ]
        if token := page.get("nextPageToken"):
            inner.append(tags(IsTruncated="true", NextContinuationToken=token))
        return xml("ListBucketResult", "".join(inner))


class Server(ThreadingHTTPServer):
    # The engines open many connections at once.
    request_queue_size = 256


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[1])), Front).serve_forever()
