package state

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	bolt "go.etcd.io/bbolt"
)

var (
	history  = bytes.Repeat([]byte("credit "), 2000)
	contents = Contents{History: history, Jobs: []byte("[]")}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func saved(t *testing.T) (*Store, []byte) {
	t.Helper()
	store, err := Open(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	must(t, store.Save(contents))
	file, err := os.ReadFile(store.path)
	must(t, err)
	return store, file
}

func TestHistoryOutlivesTheStore(t *testing.T) {
	dir := t.TempDir() + "/new"
	first, err := Open(dir)
	must(t, err)
	if got, err := first.Load(); err != nil || got.History != nil {
		t.Errorf("a new store holds %v, %v", got, err)
	}
	must(t, first.Save(contents))
	if _, err := Open(dir); !errors.Is(err, ErrBusy) {
		t.Errorf("a second Open: %v", err)
	}
	must(t, first.Close())

	second, err := Open(dir)
	must(t, err)
	defer second.Close()
	got, err := second.Load()
	must(t, err)
	if diff := cmp.Diff(contents, got); diff != "" {
		t.Error(diff)
	}
}

func TestDamageIsNoticedOrHarmless(t *testing.T) {
	store, whole := saved(t)
	random := rand.New(rand.NewPCG(1, 2))
	noticed := 0
	for i := range 600 {
		file := bytes.Clone(whole)
		switch page := random.IntN(len(file)/4096) * 4096; i % 3 {
		case 0:
			file = file[:random.IntN(len(file))]
		case 1:
			clear(file[page : page+4096])
		case 2:
			file[page+random.IntN(200)] ^= 1 << random.IntN(8)
		}
		must(t, os.WriteFile(store.path, file, 0o600))
		if got, err := store.Load(); errors.Is(err, ErrDamaged) {
			noticed++
		} else if err != nil || !bytes.Equal(history, got.History) || got.Jobs != nil && !bytes.Equal(contents.Jobs, got.Jobs) {
			t.Fatalf("damage %d: got %d bytes, %v", i, len(got.History), err)
		}
	}
	if noticed < 100 {
		t.Errorf("only %d of the damaged files were refused", noticed)
	}
}

func TestSetAsideKeepsTheFile(t *testing.T) {
	store, whole := saved(t)
	aside, err := store.SetAside(time.Unix(0, 0))
	must(t, err)
	kept, err := os.ReadFile(aside)
	must(t, err)
	if got, err := store.Load(); err != nil || got.History != nil || !bytes.Equal(kept, whole) {
		t.Errorf("after SetAside the store holds %v, %v", got, err)
	}
}

func TestANewerFormatIsNotTakenForDamage(t *testing.T) {
	store, _ := saved(t)
	must(t, withFile(store.path, &bolt.Options{}, func(db *bolt.DB) error {
		return db.Update(func(tx *bolt.Tx) error { return put(tx, versionKey, []byte("2")) })
	}))
	if _, err := store.Load(); !errors.Is(err, errors.ErrUnsupported) || errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "has format 2") {
		t.Errorf("got %v", err)
	}
}

// The sample must never be written anew: it stands for what release 0.1.0 stored.
func TestAVersion1FileOpens(t *testing.T) {
	store, _ := saved(t)
	sample, err := os.ReadFile("testdata/version1.db")
	must(t, err)
	must(t, os.WriteFile(store.path, sample, 0o600))
	if got, err := store.Load(); err != nil || !bytes.Equal(got.History, history) || got.Jobs != nil {
		t.Errorf("got %d bytes, %v", len(got.History), err)
	}
}
