PREFIX ?= /usr/local

# Sandbox tests mostly wait for Slurm, so more of them run at once than there are cores.
# A package may thus last as long as all of them together, and twice that beside other work.
TESTFLAGS ?= -count=1 -p 12 -parallel 16 -timeout 60m

.PHONY: build install package test race lint demo sandbox generate bench bench-live bench-scale chaos reproduce clean help highs sudo

build: highs ## Build bin/gavel-slurmctl and bin/gavel-srun
	go build -o bin/ ./cmd/gavel-slurmctl
	CGO_ENABLED=0 go build -o bin/ ./cmd/gavel-srun

install: ## Install the programs, their libraries, units and manual under PREFIX, as a tree that can be moved
	scripts/tree "$(DESTDIR)$(PREFIX)"
	scripts/extras "$(DESTDIR)$(PREFIX)"

package: highs ## Build a .deb, an .rpm and a tarball in dist/
	scripts/package

test: highs sudo ## Run all tests, and the main ones again on Slurm 26.05 with cgroups
	@# These share one limit on sandboxes, and each uses the cores while the other's wait.
	GAVEL_SANDBOX_PRODUCTION=1 go test $(TESTFLAGS) ./test/scheduling ./test/wrapper ./test/chaos && \
		go test $(TESTFLAGS) ./test/frameworks -run TestPythonPackage & \
		go test $(TESTFLAGS) $$(go list ./... | grep -v /test/frameworks); \
		status=$$?; wait $$! && exit $$status
	@# PyTorch in sandboxes keeps every core busy, so these run by themselves.
	go test $(TESTFLAGS) ./test/frameworks -skip TestPythonPackage

race: highs ## Test the controller and the wrapper under the race detector; this needs no root
	go test -race -short -count=1 -timeout 30m ./slurm/internal/joined ./internal/scheduler ./internal/wrapper/... ./cmd/gavel-srun

lint: highs ## Run the linters for Go, Python and shell
	scripts/lint

demo: highs sudo ## Schedule real jobs on a real Slurm with fake GPUs, and show the result
	@go run ./test/demo

sandbox: highs sudo ## Open a shell in that Slurm, with the controller running
	@go run ./test/sandbox/shell

generate: highs ## Generate the REST client again
	go generate ./...

bench: highs ## Time the policies, the planning of a round and the simulator
	go test -run '^$$' -bench . -p 1 -timeout 60m ./policy/... ./rounds/... ./internal/scheduler/...
	go test -run '^$$' -bench 'TenTimesTheJobs|Month' -benchtime 1x -timeout 60m ./internal/simulator
	"$$(test/frameworks/setup.sh)/bin/python" contrib/python/benchmark.py

bench-live: highs sudo ## Run one workload three times under plain Slurm and under Gavel, and simulate it
	@go run ./test/bench/live

bench-scale: highs sudo ## Measure the controller with large arrays, 4,000 GPUs and long queues
	@go run ./test/bench/scale
	go test -count=1 -timeout 0 -v ./slurm/internal/joined -run TakingOverALongQueue -queue 100000 -queue-runs 3 -most-growth 12

chaos: highs sudo ## Run 200 jobs through 114 faults in each mode, 100 hand-overs and 8 random sites; FAULTS=N runs only N faults, SEED=N another run
ifdef FAULTS
	go test -count=1 -timeout 0 -v ./test/chaos -faults $(FAULTS) $(if $(SEED),-seed $(SEED))
else
	go test -count=1 -timeout 60m -v ./test/chaos -full $(if $(SEED),-seed $(SEED))
	go test -count=1 -timeout 60m -v ./test/chaos -run /full -elastic $(if $(SEED),-seed $(SEED))
	go test -count=1 -timeout 60m -v -parallel 6 ./test/cooperative -full
	go test -count=1 -timeout 60m -v -parallel 6 ./test/site -run 'RandomMixes|PastUsage' -seeds 8 -decay $(if $(SEED),-seed $(SEED))
endif

reproduce: highs ## Compare the simulator with the Gavel authors' figures, and elastic with las
	@go run ./test/reproduce
	go test -run '^$$' -bench Resizing -benchtime 1x -timeout 60m ./internal/simulator

clean: ## Remove what was built; .deps and the sandbox's cache stay
	rm -rf bin dist

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

highs:
	@scripts/highs

# Asks for the password now. If that fails, the sandbox says what it lacks.
sudo:
	@[ "$$(id -u)" = 0 ] || sudo -n true 2>/dev/null || \
		{ echo "The Slurm sandbox needs root, for its namespaces."; sudo -v; } || true
