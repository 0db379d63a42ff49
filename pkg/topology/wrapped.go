package topology

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	// maxPieces is the most lines that one row may be wrapped over.
	maxPieces = 100
	// maxDoubts is the most line breaks between two digits that one row may have.
	maxDoubts = 6
)

var (
	quoteMarks = regexp.MustCompile(`^[> ]*>`)
	// rowPiece matches a line that has only the letters of cells and of N/A, and lists of numbers.
	rowPiece    = regexp.MustCompile(`^[\s,/-]*[XNVPIBHODESYCA\d][\s,/XNVPIBHODESYCA\d-]*$`)
	headerPiece = regexp.MustCompile(`^\s*\w[\w\s.-]*$`)
)

func endsInDigit(text string) bool { return text != "" && unicode.IsDigit(rune(text[len(text)-1])) }

// unwrapHeader joins the lines from the header to the first row. A line may have been broken inside a
// name, and no name starts with a digit.
func unwrapHeader(first string, rest []string) (header string, wrapped bool) {
	header = first
	for _, line := range rest[:min(len(rest), maxPieces)] {
		if line = quoteMarks.ReplaceAllString(line, ""); headerPiece.MatchString(line) {
			if endsInDigit(header) && unicode.IsLetter(rune(line[0])) {
				header += " "
			}
			header, wrapped = header+line, true
		}
	}
	return header, wrapped
}

// piecesAfter returns the lines that may carry on a row, and how many lines they and any gaps take up.
func (t *table) piecesAfter(lines []string) (pieces []string, taken int) {
	for i, line := range lines[:min(len(lines), maxPieces)] {
		line = quoteMarks.ReplaceAllString(line, "")
		words := cellsOf(line)
		if strings.TrimSpace(line) == "" {
			continue
		}
		if !rowPiece.MatchString(line) || strings.HasPrefix(words[0], "NIC") || t.device(words[0]) >= 0 {
			break
		}
		pieces, taken = append(pieces, line), i+1
	}
	return pieces, taken
}

// unwrapRow returns the words of a device's row, which begins with some words and goes on in pieces.
// A break between two digits may be inside a number or between two. The reading counts that fills
// the header's columns best.
func (t *table) unwrapRow(device int, start string, pieces []string) ([]string, error) {
	unclear := fmt.Errorf("the row of %s is wrapped between digits, and it is not clear which belong together: put it on one line", t.names[device])
	readings := []string{start}
	for _, piece := range pieces {
		for i, reading := range readings {
			readings[i] += piece
			if endsInDigit(reading) && unicode.IsDigit(rune(piece[0])) {
				readings = append(readings, reading+" "+piece)
			}
		}
		if len(readings) > 1<<maxDoubts {
			return nil, unclear
		}
	}
	var best []string
	least, tied := -1, false
	for _, reading := range readings {
		words := cellsOf(reading)
		switch off := t.misfit(device, words); {
		case least < 0 || off < least:
			best, least, tied = words, off, false
		case off == least:
			tied = true
		}
	}
	if tied {
		return nil, unclear
	}
	return best, nil
}

// misfit is 0 if some words fill the columns of a device's row. A wrong number of cells weighs more
// than any number of notes.
func (t *table) misfit(device int, words []string) int {
	cells := slices.IndexFunc(words, func(word string) bool { _, ok := parseCell(word); return !ok })
	if cells < 0 {
		cells = len(words)
	}
	missingCells, extraNotes := len(t.names)-cells, len(words)-cells
	if device < t.gpus {
		extraNotes -= len(t.notes)
	}
	return max(missingCells, -missingCells)*1000 + max(extraNotes, -extraNotes)
}
