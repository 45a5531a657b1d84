package rest

import (
	"fmt"
	"net/http"
	"os/exec"
	"path"
	"sync"
	"testing"
	"testing/synctest"
)

// The clock stands still, since net/http drops a connection whose writer gets no CPU for 50 ms.
func TestRequestsSideBySide(t *testing.T) { synctest.Test(t, requestsSideBySide) }

func requestsSideBySide(t *testing.T) {
	const workers, waves = 8, 5
	var arrived sync.WaitGroup
	var peers sync.Map
	slurm, calls := client(t, Config{
		URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
			peers.Store(r.RemoteAddr, true)
			arrived.Done()
			arrived.Wait()
			says(200, fmt.Sprintf(`{"jobs":[{"job_id":%s,"tres_per_job":"gres/gpu:1"}]}`, path.Base(r.URL.Path)))(w, r)
		}),
		RunScontrol: func(*exec.Cmd) ([]byte, error) { return []byte(`{"jobs":[{"shared":["none"]}]}`), nil },
	})
	slurm.jobVersion = withoutShared
	for wave := range waves {
		arrived.Add(workers)
		var done sync.WaitGroup
		for worker := range workers {
			done.Go(func() {
				if job, err := slurm.Job(t.Context(), Why{}, int64(wave*workers+worker)); err != nil || !job.Shared.Has("none") {
					t.Errorf("got %+v, %v", job.Shared, err)
				}
			})
		}
		done.Wait()
	}
	connections := 0
	for range peers.Range {
		connections++
	}
	if connections != workers || len(*calls) != 2*workers*waves {
		t.Errorf("%d connections, and %d lines of audit", connections, len(*calls))
	}
}
