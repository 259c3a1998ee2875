package uplink

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/weirmq/weir/internal/api"
)

// ParseURLs reads a list of servers with commas between them. Its errors leave
// the URLs out, since one may have a password in it.
func ParseURLs(list string) ([]*url.URL, error) {
	texts := strings.Split(list, ",")
	var servers []*url.URL
	for i, text := range texts {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		which := "the server's URL"
		if len(texts) > 1 {
			which = fmt.Sprintf("URL %d of the list of servers", i+1)
		}
		u, err := url.Parse(text)
		switch {
		case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
			return nil, errNoURL(which)
		case strings.Contains(u.Path, "://") || strings.HasSuffix(u.Host, ":") && strings.HasPrefix(u.Path, "//"):
			return nil, fmt.Errorf("%w: %s has another URL in it; put a comma between them", api.ErrInvalid, which)
		case u.User != nil || u.RawQuery != "" || u.Fragment != "":
			return nil, fmt.Errorf("%w: %s has a user, a query or a fragment; pass a token as an option", api.ErrInvalid, which)
		case len(servers) > 0 && u.Scheme != servers[0].Scheme:
			return nil, fmt.Errorf("%w: the list of servers mixes http:// and https://; use one of them for all", api.ErrInvalid)
		}
		if !slices.ContainsFunc(servers, func(earlier *url.URL) bool { return *earlier == *u }) {
			servers = append(servers, u)
		}
	}
	if len(servers) == 0 {
		return nil, errNoURL("the server's URL")
	}
	return servers, nil
}

func errNoURL(which string) error {
	return fmt.Errorf("%w: %s must be like http://127.0.0.1:7420 or https://weir.example.com:7420, with commas between several", api.ErrInvalid, which)
}

// hosts names the servers in a message.
func (b *Broker) hosts() string {
	hosts := make([]string, len(b.servers))
	for i, u := range b.servers {
		hosts[i] = u.Host
	}
	return strings.Join(hosts, ", ")
}
