package uplink

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/api"
)

var lists = map[string]string{ // To the URLs, or a part of the error.
	"http://a:1":                          "[http://a:1]",
	" http://a:1 ,\thttp://b:1,,\r\n":     "[http://a:1 http://b:1]",
	"https://a/q,HTTPS://[::1]:2":         "[https://a/q https://[::1]:2]",
	"http://a:1,http://a:1":               "[http://a:1]",
	"":                                    "the server's URL must be like",
	" , ":                                 "the server's URL must be like",
	"http://a:1,b:1":                      "URL 2 of the list of servers must be like",
	"http://a:1 http://b:1":               "commas between",
	"http://a:1;http://b:1":               "commas between",
	"http://a;http://b":                   "put a comma between",
	"http://a:1/ http://b:1/":             "put a comma between",
	"https://a:1,http://b:1":              "mixes http:// and https://",
	"http://a:1,http://me:secret@b:1":     "URL 2 of the list of servers has a user",
	"http://me:secret,more@a:1,http://b:": "URL 1 of the list of servers must be like",
}

func TestParseURLs(t *testing.T) {
	for list, want := range lists {
		servers, err := ParseURLs(list)
		got := fmt.Sprint(servers)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%q: got %s, want %s", list, got, want)
		}
	}
}

func FuzzParseURLs(f *testing.F) {
	for list := range lists {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		servers, err := ParseURLs(list)
		padded, _ := ParseURLs(" " + strings.ReplaceAll(list, ",", " , ") + ",")
		if errors.Is(err, api.ErrInvalid) == (len(servers) > 0) || fmt.Sprint(padded) != fmt.Sprint(servers) {
			t.Fatalf("got %v and %v; with spaces, %v", servers, err, padded)
		}
	})
}
