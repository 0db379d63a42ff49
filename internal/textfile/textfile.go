// Package textfile reads the text of a user's file, however it was saved. It knows nothing of what
// the text says.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
)

// plain unifies line ends, and drops byte order marks and the end mark of old DOS editors.
var plain = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\ufeff", "", "\x1a", "")

// Read decodes UTF-8, UTF-16 or Windows-1252, and returns UTF-8 whose lines end in "\n".
func Read(r io.Reader, limitMiB int) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limitMiB)<<20+1))
	switch {
	case err != nil:
		return "", err
	case len(data) > limitMiB<<20:
		return "", fmt.Errorf("it is over the limit of %d MiB", limitMiB)
	case bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")):
		return "", errors.New("it is a workbook or an archive: save the sheet as CSV")
	case bytes.HasPrefix(data, []byte("\x1f\x8b")):
		return "", errors.New("it is compressed: unpack it first")
	}
	// The library looks at 1,024 bytes and ignores their last character. Leading ASCII tells it nothing.
	sample := bytes.TrimLeftFunc(data, func(r rune) bool { return r < utf8.RuneSelf })
	encoding, _, _ := charset.DetermineEncoding(append(sample, '\n'), "")
	text, err := encoding.NewDecoder().Bytes(data)
	// Without its zero bytes, UTF-16 that has no byte order mark is Windows-1252, if every other byte is one.
	inner := bytes.Trim(text, "\x00")
	if zeros := bytes.Count(inner, []byte{0}); zeros > 0 && 2*zeros+1 != utf8.RuneCount(inner) {
		return "", errors.New("its encoding is not clear: save it as UTF-8, or as UTF-16 with a byte order mark")
	}
	return plain.Replace(strings.ReplaceAll(string(text), "\x00", "")), err
}
