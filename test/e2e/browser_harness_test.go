package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

const (
	// envBrowser, when set, runs the tests that need Chromium.
	envBrowser = "GANGLINE_E2E_BROWSER"
	// envScreenshots names a folder for a picture of each page.
	envScreenshots = "GANGLINE_E2E_SCREENSHOTS"
)

func newBrowserCluster(t *testing.T) *cluster {
	t.Helper()
	if os.Getenv(envBrowser) == "" {
		t.Skip("it needs Chromium: run make test-browser")
	}
	return newCluster(t)
}

// tab is a browser that shows one user's console.
type tab struct {
	c       *cluster
	ctx     context.Context
	console *pluginRun
	// link is what the console printed, and origin is that without its token.
	link, origin string
}

var consoleLink = regexp.MustCompile(`(http://127\.0\.0\.1:\d+)/#token=\w+`)

func findChromium() (string, error) {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("chromium is not on PATH")
}

// openConsole runs kubectl gangline console as the cluster's user, and opens the link that it prints.
func (c *cluster) openConsole(flags ...string) *tab {
	c.t.Helper()
	b, console := &tab{c: c}, c.startPlugin(append([]string{"console"}, flags...)...)
	chromium, err := findChromium()
	c.must(err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.StartTimeout(waitLimit),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stop := chromedp.NewExecAllocator(c.ctx, options...)
	c.t.Cleanup(stop)
	b.ctx, stop = chromedp.NewContext(ctx)
	c.t.Cleanup(stop)
	// The browser lasts as long as the context of its first action, so that one has no time limit.
	c.must(chromedp.Do(b.ctx, chromedp.EmulateViewport(1200, 800)))
	c.t.Cleanup(b.checkNothingThrown)
	b.follow(console)
	b.sees(".pulse", "Live")
	return b
}

// follow opens the link of a console that has been started.
func (b *tab) follow(console *pluginRun) {
	b.c.t.Helper()
	b.c.eventually("the console's link", func() error { return hasParts(console.output(), "Ctrl-C") })
	link := consoleLink.FindStringSubmatch(console.output())
	b.console, b.link, b.origin = console, link[0], link[1]
	b.open(b.link)
}

func (b *tab) open(link string) {
	b.c.t.Helper()
	b.checkNothingThrown()
	b.do("opening the link", chromedp.Navigate(link))
	b.eval(`window.errors = []; for (const kind of ['error', 'unhandledrejection']) addEventListener(kind, e => errors.push(e.message ?? String(e.reason))); ''`)
}

func (b *tab) checkNothingThrown() {
	b.c.t.Helper()
	if thrown := b.eval(`(window.errors ?? []).join('\n')`); thrown != "" {
		b.c.t.Errorf("the page threw: %s", thrown)
	}
}

// goTo opens a page by its address, as a bookmark would, and waits until it is drawn.
func (b *tab) goTo(page string) {
	b.c.t.Helper()
	b.eval(fmt.Sprintf(`location.hash = %q`, "#/"+page))
	kind, name, _ := strings.Cut(page, "/")
	b.counts(fmt.Sprintf(`main > [data-key=%q]`, kind+"/"+name), 1)
}

// record notes the value of a script after each change of the page, so that a test sees what only flashes up.
func (b *tab) record(script string) {
	b.c.t.Helper()
	b.eval(fmt.Sprintf(`window.recorder?.disconnect();
		window.noted = new Set();
		window.recorder = new MutationObserver(() => noted.add(%s));
		recorder.observe(document.body, {subtree: true, childList: true, characterData: true}); ''`, script))
}

func (b *tab) recorded() string {
	b.c.t.Helper()
	return b.eval(`[...noted].join('\n')`)
}

func (b *tab) do(what string, steps ...chromedp.Action[chromedp.Void]) {
	b.c.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, waitLimit)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.c.t.Fatalf("%s: %v; the page says:\n%s", what, err, b.text("body"))
	}
}

// eval returns the string that a script gives.
func (b *tab) eval(script string) string {
	b.c.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, waitLimit)
	defer cancel()
	result, err := chromedp.Run(ctx, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
	b.c.must(err)
	return result
}

func (b *tab) text(selector string) string {
	b.c.t.Helper()
	return oneLine(b.eval(fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.innerText ?? e.textContent).join(' ')`, selector)))
}

// sees waits until the elements that a CSS selector matches have all the parts in their text.
func (b *tab) sees(selector string, parts ...string) {
	b.c.t.Helper()
	b.c.eventually("the page's "+selector, func() error { return hasParts(b.text(selector), parts...) })
}

// counts waits until a CSS selector matches so many elements.
func (b *tab) counts(selector string, want int) {
	b.c.t.Helper()
	b.c.eventually("the number of "+selector, func() error {
		if got := b.eval(fmt.Sprintf(`String(document.querySelectorAll(%q).length)`, selector)); got != fmt.Sprint(want) {
			return fmt.Errorf("it is %s, want %d", got, want)
		}
		return nil
	})
}

// find returns the middle of the link or button with this text or label, in the dialog if one is open.
func (b *tab) find(text string) (x, y float64) {
	b.c.t.Helper()
	b.c.eventually("a place to click on "+text, func() error {
		_, err := fmt.Sscan(b.eval(fmt.Sprintf(`{
			const all = (document.querySelector('dialog[open]') ?? document).querySelectorAll('a, button:enabled');
			const target = [...all].find(e => (e.ariaLabel ?? e.textContent) === %q);
			target?.scrollIntoView({block: 'center'});
			const box = target?.getBoundingClientRect();
			box ? (box.x + box.width / 2) + ' ' + (box.y + box.height / 2) : 'none';
		}`, text)), &x, &y)
		return err
	})
	return x, y
}

func (b *tab) click(text string) {
	b.c.t.Helper()
	x, y := b.find(text)
	b.do("clicking "+text, chromedp.MouseClickXY(x, y))
}

// fill types over what an input holds.
func (b *tab) fill(selector, text string) {
	b.c.t.Helper()
	b.counts(selector+":enabled", 1)
	b.eval(fmt.Sprintf(`document.querySelector(%[1]q).focus(); document.querySelector(%[1]q).select(); ''`, selector))
	b.press(text)
}

func (b *tab) press(keys string) {
	b.c.t.Helper()
	b.do("typing "+keys, chromedp.KeyEvent(keys))
}

// paste puts a text into an input through the browser's clipboard.
func (b *tab) paste(selector, text string) {
	b.c.t.Helper()
	command := func(name string) {
		_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Commands: []string{name}})
		b.c.must(err)
	}
	b.eval(fmt.Sprintf(`window.source = document.createElement('textarea'); source.value = %q; document.body.append(source); source.focus(); source.select(); ''`, text))
	command("copy")
	b.eval(fmt.Sprintf(`source.remove(); document.querySelector(%[1]q).focus(); document.querySelector(%[1]q).select(); ''`, selector))
	command("paste")
}

// screenshot keeps a picture of the page in each theme.
func (b *tab) screenshot(name string) {
	b.c.t.Helper()
	dir := os.Getenv(envScreenshots)
	if dir == "" {
		return
	}
	b.c.must(os.MkdirAll(dir, 0o755))
	for _, theme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}})
		b.c.must(err)
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		b.c.must(err)
		b.c.must(os.WriteFile(filepath.Join(dir, name+"-"+theme+".png"), picture, 0o644))
	}
}
