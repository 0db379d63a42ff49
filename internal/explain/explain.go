// Package explain turns reasons and placements into the words that people read. The scheduler, the
// agent, the webhook and the CLI all speak through it. It decides nothing and does no I/O.
package explain

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// maxMessage is the longest message, in bytes, that an event may carry.
const maxMessage = 1024

// Clip cuts a message to what an event may carry, between two characters.
func Clip(message string) string { return clip(message, maxMessage) }

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	end := limit - len("...")
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "..."
}

// Counted puts a number before its noun: "1 pod", "2 pods".
func Counted(n int, noun string) string {
	return fmt.Sprintf("%d %s", n, agree(n, noun, noun+"s"))
}

func agree(n int, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

// sentences joins the parts that are not empty.
func sentences(parts ...string) string {
	return Clip(strings.Join(strings.Fields(strings.Join(parts, " ")), " "))
}
