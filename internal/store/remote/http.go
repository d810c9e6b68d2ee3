package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/store"
)

// keptConnections is above the requests that a scan has in flight, hedges included.
const keptConnections = 1024

// Tune sets a transport, or a new one if it is nil, up for many parallel reads.
// HTTP/2 would put them all on one connection, and compression would hide the stored bytes.
func Tune(transport *http.Transport) *http.Transport {
	makeRoomForSockets()
	if transport == nil {
		transport = &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
			TLSHandshakeTimeout: 10 * time.Second,
			IdleConnTimeout:     90 * time.Second,
		}
	}
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	transport.ForceAttemptHTTP2, transport.TLSNextProto = false, nil
	if transport.TLSClientConfig != nil {
		transport.TLSClientConfig.NextProtos = nil
	}
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = keptConnections, keptConnections
	transport.DisableCompression = true
	// A last resort, for callers that do not watch for stalls themselves.
	transport.ResponseHeaderTimeout = 2 * time.Minute
	return transport
}

// Send makes a request with send, and classifies the lack of an answer.
func Send(send func(*http.Request) (*http.Response, error), request *http.Request) (*http.Response, error) {
	response, err := send(request)
	if err == nil {
		return response, nil
	}
	if !errors.As(err, new(*url.Error)) {
		err = &url.Error{Op: request.Method, URL: request.URL.String(), Err: err}
	}
	return nil, store.NetworkError(request.Context(), err)
}

// longestDocument is ten times a page of the longest keys, fully escaped.
const longestDocument = 32 << 20

// Document reads and closes an answer that is not an object.
func Document(ctx context.Context, response *http.Response) ([]byte, error) {
	defer response.Body.Close()
	var document bytes.Buffer
	document.Grow(int(min(max(response.ContentLength, 0), longestDocument)) + bytes.MinRead)
	if _, err := document.ReadFrom(io.LimitReader(store.Body(ctx, response.Body, -1), longestDocument+1)); err != nil {
		return nil, err
	}
	if document.Len() > longestDocument {
		return nil, errors.New("the server's answer is over 32 MiB: check the endpoint")
	}
	return document.Bytes(), nil
}

// Escape percent-encodes all of text but unreserved characters and slashes.
func Escape(text string) string {
	var escaped strings.Builder
	escaped.Grow(len(text))
	for _, c := range []byte(text) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '-' <= c && c <= '9' || c == '_' || c == '~' {
			escaped.WriteByte(c)
		} else {
			const digits = "0123456789ABCDEF"
			escaped.Write([]byte{'%', digits[c>>4], digits[c&15]})
		}
	}
	return escaped.String()
}

// Version is an ETag without its quotes, which listings and headers do not agree on.
func Version(etag string) string { return strings.Trim(strings.TrimPrefix(etag, "W/"), `"`) }

// ETag is the inverse of Version.
func ETag(version string) string { return `"` + version + `"` }

// IsLocal reports whether a host is an address or localhost, and so has no subdomains.
func IsLocal(host string) bool { return host == "localhost" || net.ParseIP(host) != nil }
