package topology

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// meshOf returns n GPUs, half on each of two NUMA nodes, with links(i, j) direct links for i < j.
func meshOf(n int, links func(i, j int) int) *Machine {
	m := &Machine{LinkGBps: 25, GPUs: make([]GPU, n)}
	for i := range n {
		m.GPUs[i] = GPU{NUMA: 2 * i / n, Links: make([]int, n), Paths: make([]Path, n)}
		for j := range i {
			path := PathSys
			if m.GPUs[i].NUMA == m.GPUs[j].NUMA {
				path = PathNode
				if i/2 == j/2 {
					path = PathPIX
				}
			}
			count := links(j, i)
			m.GPUs[i].Links[j], m.GPUs[j].Links[i] = count, count
			m.GPUs[i].Paths[j], m.GPUs[j].Paths[i] = path, path
		}
	}
	return m
}

func pcie(n int) *Machine { return meshOf(n, func(int, int) int { return 0 }) }

func linkIf(linked bool, links int) int {
	if linked {
		return links
	}
	return 0
}

func pairs(n int) *Machine { return meshOf(n, func(i, j int) int { return linkIf(i/2 == j/2, 12) }) }

// switched returns n GPUs with 18 links to a switch, but for the first few, which have the given counts.
func switched(n int, links ...int) *Machine {
	m := pcie(n)
	for i := range m.GPUs {
		m.GPUs[i].SwitchLinks = 18
		if i < len(links) {
			m.GPUs[i].SwitchLinks = links[i]
		}
	}
	return m
}

// cubeMeshes returns that many islands, each wired like a DGX-1 V100.
func cubeMeshes(islands int) *Machine {
	quad := map[[2]int]int{{0, 1}: 1, {0, 2}: 1, {0, 3}: 2, {1, 2}: 2, {1, 3}: 1, {2, 3}: 2}
	return meshOf(8*islands, func(i, j int) int {
		if i/4 == j/4 {
			return quad[[2]int{i % 4, j % 4}]
		}
		return linkIf(i/8 == j/8 && j == i+4, 2-i%4/2)
	})
}

// hypercube returns one island of n GPUs, where n is a power of two.
func hypercube(n int) *Machine {
	return meshOf(n, func(i, j int) int { return linkIf(Set(i^j).Len() == 1, 1) })
}

// randomMesh links each pair inside a block of islandSize with the given chance, by 1 to most links.
func randomMesh(r *rand.Rand, n, islandSize int, chance float64, most int) *Machine {
	return meshOf(n, func(i, j int) int {
		return linkIf(i/islandSize == j/islandSize && r.Float64() < chance, 1+r.IntN(most))
	})
}

// randomMachine returns up to most GPUs: small direct islands, a switch with damaged links, or both.
func randomMachine(r *rand.Rand, most int) *Machine {
	n := 2 + r.IntN(most-1)
	direct := []int{0, n, n, r.IntN(n)}[r.IntN(4)]
	size, chance := 3+r.IntN(6), 0.25+0.3*r.Float64()
	m := meshOf(n, func(i, j int) int {
		return linkIf(j < direct && i/size == j/size && r.Float64() < chance, 1+r.IntN(2))
	})
	m.NICs = []string{"nic"}
	for i := range m.GPUs {
		m.GPUs[i].NICPaths = []Path{PathPIX + Path(r.IntN(3))}
		if i >= direct {
			m.GPUs[i].SwitchLinks = []int{18, 18, 18, 17, 6, 0}[r.IntN(6)]
		}
	}
	return m
}

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 7)) }

// captures reads the real outputs of nvidia-smi, which are not part of the repository.
func captures(t *testing.T) map[string][]byte {
	t.Helper()
	files, _ := filepath.Glob("../../../shared/machines/*.txt")
	if len(files) == 0 {
		t.Skip("the captures of real machines are absent")
	}
	texts := map[string][]byte{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		texts[strings.TrimSuffix(filepath.Base(file), ".txt")] = text
	}
	return texts
}

func mustImport(t *testing.T, text string) *Machine {
	t.Helper()
	m, err := Import(text, ImportOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return m
}
