package driver

import (
	"bytes"
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
)

const (
	nvmlLibrary = "libnvidia-ml.so"
	cudaLibrary = "libcuda.so"
	// maxIncludes ends a cycle among the loader's files of settings.
	maxIncludes = 8
)

// usualDirs are the loader's own folders, and then those of systems whose loader need not know of the
// driver: Debian's alternatives, Talos and Bottlerocket.
var usualDirs = []string{
	"/usr/lib64", "/usr/lib/*-linux-gnu", "/usr/lib", "/lib64", "/lib/*-linux-gnu", "/lib",
	"/usr/lib/*-linux-gnu/nvidia/current",
	"/usr/local/lib", "/usr/local/glibc/usr/lib", "/usr/local/glibc/lib",
	"/usr/lib/nvidia/tesla", "/usr/lib/nvidia/tesla/*",
}

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64, "ppc64le": elf.EM_PPC64}

// tree is a root file system, by the path at which this process sees it. An absolute symbolic link in
// it starts from that root, and not from this process's own.
type tree string

// find returns where this process sees a path of the tree, with no link left in it, or "" if nothing is there.
func (t tree) find(path string) string {
	found, err := securejoin.SecureJoin(string(t), path)
	if err != nil || !exists(found) {
		return ""
	}
	return found
}

// inside turns a result of find back into a path of the tree.
func (t tree) inside(found string) string {
	return filepath.Join("/", strings.TrimPrefix(found, string(t)))
}

// glob returns the paths of the tree that match a pattern and exist.
func (t tree) glob(pattern string) []string {
	if !strings.ContainsAny(pattern, "*?[") {
		if t.find(pattern) == "" {
			return nil
		}
		return []string{pattern}
	}
	var paths []string
	for _, dir := range t.glob(filepath.Dir(pattern)) {
		entries, _ := os.ReadDir(t.find(dir))
		for _, e := range entries {
			if matched, _ := filepath.Match(filepath.Base(pattern), e.Name()); matched && t.find(filepath.Join(dir, e.Name())) != "" {
				paths = append(paths, filepath.Join(dir, e.Name()))
			}
		}
	}
	return paths
}

func (t tree) read(path string) []byte {
	data, _ := os.ReadFile(t.find(path))
	return data
}

// libraryDirs returns the folders in which the tree's loader would look, in its order, and then the usual ones.
func (t tree) libraryDirs() []string {
	var dirs []string
	for _, pattern := range slices.Concat(t.cachedDirs(), t.configuredDirs("/etc/ld.so.conf", maxIncludes), usualDirs) {
		for _, dir := range t.glob(pattern) {
			// The CUDA toolkit's stubs are there to link against, and cannot run.
			if target := t.inside(t.find(dir)); filepath.Base(target) != "stubs" && !slices.Contains(dirs, target) {
				dirs = append(dirs, target)
			}
		}
	}
	return dirs
}

// cachedDirs returns the folders in which the loader's cache has the driver. In each of the cache's
// formats, the paths stand between NUL bytes.
func (t tree) cachedDirs() []string {
	var dirs []string
	for word := range bytes.SplitSeq(t.read("/etc/ld.so.cache"), []byte{0}) {
		if dir, name := filepath.Split(string(word)); filepath.IsAbs(dir) && (name == nvmlLibrary+".1" || name == cudaLibrary+".1") {
			dirs = append(dirs, filepath.Clean(dir))
		}
	}
	return dirs
}

func (t tree) configuredDirs(file string, includes int) []string {
	var dirs []string
	for line := range strings.Lines(string(t.read(file))) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if len(words) == 1 && filepath.IsAbs(words[0]) {
			dirs = append(dirs, filepath.Clean(words[0]))
		}
		if len(words) < 2 || words[0] != "include" || includes == 0 {
			continue
		}
		for _, pattern := range words[1:] {
			if !filepath.IsAbs(pattern) {
				pattern = filepath.Join(filepath.Dir(file), pattern)
			}
			for _, included := range t.glob(pattern) {
				dirs = append(dirs, t.configuredDirs(included, includes-1)...)
			}
		}
	}
	return dirs
}

// libraries returns the files behind a library's name that this process could load, the loader's choice first.
func (t tree) libraries(name string) []string {
	var files []string
	dirs := t.libraryDirs()
	for _, suffix := range []string{".1", ".*.*"} {
		for _, dir := range dirs {
			for _, path := range t.glob(filepath.Join(dir, name+suffix)) {
				if file := t.find(path); !isForeign(file) {
					files = append(files, file)
				}
			}
		}
	}
	return files
}

// isForeign reports whether a library is for another architecture, as the 32-bit ones of a driver are.
func isForeign(file string) bool {
	library, err := elf.Open(file)
	if err != nil {
		return false
	}
	defer func() { _ = library.Close() }()
	native, known := machines[runtime.GOARCH]
	return library.Class != elf.ELFCLASS64 || known && library.Machine != native
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
