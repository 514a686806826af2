// Package secret masks credentials in text that grain is about to show or store.
package secret

import (
	"net/url"
	"regexp"
	"strings"
	"unicode"
)

// Mask stands where a secret was.
const Mask = "xxxxx"

const secretName = `(?i:[\w.-]*(?:pass(?:word|wd|phrase)?|pwd|secret|token|(?:api|access|private|secret|account)[-_]?key|auth(?:orization)?|credentials?|cookie|session(?:[-_]?id)?|signature))`

var (
	namesSecret = regexp.MustCompile(`^` + secretName + `$`)
	assignment  = regexp.MustCompile(`(\b` + secretName + `"?\s?[=:]\s?)(?:"[^"]*"|'[^']*'|(?i:bearer |basic )?[^\s&;,]*[^\s&;,})])`)
	bearer      = regexp.MustCompile(`(\b[Bb]earer )[\w.~+/=-]{8,}`)
	// A password is not always escaped, so it runs to the last @ of the word.
	urlUser = regexp.MustCompile(`(://)\S*@`)
	dsnUser = regexp.MustCompile(`(^|[\s"'=(])[\w.-]+:[^\s/]\S*@`) // app:password@tcp(db:3306)/name
	urlTail = regexp.MustCompile(`(://[^\s/?#;]*)([^\s"]*[^\s":,.)])`)

	plainName = regexp.MustCompile(`^[A-Za-z_$][\w.\[\]-]*$`)
	uuid      = regexp.MustCompile(`[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`)
	longWord  = regexp.MustCompile(`[[:alnum:]]{16,}`)
)

// URL writes a URL without its user, password and fragment, and with its path
// and query masked.
func URL(u *url.URL) string {
	return u.Scheme + "://" + u.Host + tail(u.EscapedPath(), u.RawQuery)
}

// Text masks the URLs in free text, and values that are named as secrets, as in
// "password=hunter2".
func Text(text string) string {
	text = dsnUser.ReplaceAllString(Passwords(text), "${1}"+Mask+"@")
	text = urlTail.ReplaceAllStringFunc(text, func(found string) string {
		parts := urlTail.FindStringSubmatch(found)
		rest, _, _ := strings.Cut(parts[2], "#")
		path, query, _ := strings.Cut(rest, "?")
		return parts[1] + tail(path, query)
	})
	return bearer.ReplaceAllString(assignment.ReplaceAllString(text, "${1}"+Mask), "${1}"+Mask)
}

// Passwords masks only the users and passwords of URLs. It is for names, which
// must stay distinct.
func Passwords(text string) string {
	if !strings.Contains(text, "://") { // the pattern is slow
		return text
	}
	return urlUser.ReplaceAllString(text, "${1}"+Mask+"@")
}

// Value masks the value of a key: all of it, if the key names a secret.
func Value(key, value string) string {
	if value != "" && namesSecret.MatchString(key) {
		return Mask
	}
	return Text(value)
}

// Path drops the parameters of an escaped path, such as ";jsessionid=1", and
// masks each segment that looks like a token.
func Path(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		segment, _, _ = strings.Cut(strings.NewReplacer("%3B", ";", "%3b", ";").Replace(segment), ";")
		if looksRandom(segment) {
			segment = Mask
		}
		segments[i] = assignment.ReplaceAllString(segment, "${1}"+Mask)
	}
	return strings.Join(segments, "/")
}

func tail(path, query string) string {
	if query == "" {
		return Path(path)
	}
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		// A bare token in base64 ends in "=", which does not make it a name.
		name, value, _ := strings.Cut(pair, "=")
		if pairs[i] = Mask; strings.Trim(value, "=") != "" && plainName.MatchString(name) && !looksRandom(name) {
			pairs[i] = name + "=" + Mask
		}
	}
	return Path(path) + "?" + strings.Join(pairs, "&")
}

// looksRandom tells a generated token from the words that people put in paths.
func looksRandom(s string) bool {
	digits, upper := count(s, unicode.IsDigit), count(s, unicode.IsUpper)
	if len(s) >= 12 && digits > 0 && upper > 2 || len(s) >= 16 && upper > len(s)/4 || uuid.MatchString(s) {
		return true
	}
	word := longWord.FindString(s)
	return count(word, unicode.IsDigit) > 1 || len(word) >= 32
}

func count(s string, is func(rune) bool) (n int) {
	for _, r := range s {
		if is(r) {
			n++
		}
	}
	return n
}
