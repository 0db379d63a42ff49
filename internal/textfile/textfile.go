// Package textfile reads the text of a user's file, up to a size that the caller states. It knows
// nothing of what the text says.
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

// maxLineMiB limits a line of any file. It leaves room for a large JSON file that is all on one line.
const maxLineMiB = 64

// plain unifies line ends, and drops byte order marks.
var plain = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\ufeff", "")

// Read decodes UTF-8, Windows-1252 or UTF-16 with a byte order mark, and returns UTF-8 whose lines end
// in "\n". It stops reading, with an error that states the limit, once the file or a line is too large.
func Read(r io.Reader, limitMiB int) (string, error) {
	data, err := io.ReadAll(&limited{from: r, limitMiB: limitMiB})
	if err != nil {
		return "", err
	}
	// The library looks at 1,024 bytes and ignores their last character. Leading ASCII tells it nothing.
	sample := bytes.TrimLeftFunc(data, func(r rune) bool { return r < utf8.RuneSelf })
	encoding, _, _ := charset.DetermineEncoding(append(sample, '\n'), "")
	text, err := encoding.NewDecoder().Bytes(data)
	if bytes.IndexByte(text, 0) >= 0 {
		return "", errors.New("it is not plain text: unpack an archive, save a workbook as CSV, and save any other file as UTF-8")
	}
	return plain.Replace(string(text)), err
}

// limited fails once a file, or its latest line, is too large.
type limited struct {
	from     io.Reader
	limitMiB int
	// size and line count the bytes that were read in all, and since the last line end.
	size, line int
}

func (l *limited) Read(p []byte) (int, error) {
	// Small reads keep a long line from hiding inside one of them.
	n, err := l.from.Read(p[:min(len(p), 1<<16)])
	l.size += n
	l.line += n
	if end := bytes.LastIndexAny(p[:n], "\r\n"); end >= 0 {
		l.line = n - end - 1
	}
	switch {
	case l.size > l.limitMiB<<20:
		return 0, fmt.Errorf("it is over the limit of %d MiB", l.limitMiB)
	case l.line > maxLineMiB<<20:
		return 0, fmt.Errorf("one of its lines is over the limit of %d MiB", maxLineMiB)
	}
	return n, err
}
