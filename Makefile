# Everything but the race detector builds with the same flags, so the dependencies compile once.
export CGO_ENABLED := 0

# Google's storage client is used over HTTP only. Leaving out its gRPC modules saves 146 packages, 20 MB of binary and
# 8 MiB of each process's memory. The Dockerfile, .goreleaser.yaml and .golangci.yml have the same tag.
TAGS := disable_grpc_modules
export GOFLAGS := $(shell go env GOFLAGS) -tags=$(TAGS)

# Servers and linters are installed here.
ITEST_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/icefence
override ITEST_CACHE := $(abspath $(ITEST_CACHE))
export ITEST_CACHE

# More flags for go test, as in: make itest TESTFLAGS='-run Frozen'
TESTFLAGS ?=

# Empty for a release of the tag that is checked out.
RELEASEFLAGS ?= --snapshot

# How long a chaos run lasts. With 0s, each kind of fault comes once.
DURATION ?= 1h

# The packages that start a goroutine, in their code or their tests. The simulator's only run seeds side by side.
CONCURRENT = $(shell grep -rlE --include='*.go' --exclude-dir=itest --exclude-dir=testdata --exclude-dir=sim \
	'^[[:space:]]*go [a-zA-Z]|\.Go\b|\.AfterFunc\b' . | xargs -n1 dirname | sort -u)

.PHONY: help build docs release validate-deploy test sim sim-long race race-build itest itest-install itest-previous chaos chaos-mirror lint lint-install

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# Compilers and linters spend much of their time collecting garbage. Tests keep Go's default.
build itest-previous lint race-build: export GOGC ?= 300

build: ## Build bin/icefence, without cgo
	go build -o bin/icefence ./cmd/icefence

docs: ## Regenerate the command and settings reference from the code
	go test ./cmd/icefence -run TestManualReferenceIsCurrent -update

release: ## Build archives for Linux and macOS into dist/ (needs GoReleaser)
	goreleaser release --clean $(RELEASEFLAGS)

validate-deploy: ## Check the compose file, the Kubernetes manifests and the release settings with their own tools
	deploy/validate.sh

# The tests of the whole service mostly wait, so more of them run at once than a small machine has cores.
test: ## Run the tests that need only Go
	go test -parallel 4 $(TESTFLAGS) ./...

sim: ## Run 10,000 seeds of the simulator, and show that it fails with each guard off
	go test -count=1 -timeout 20m ./internal/protocol/sim -seeds 10000 -sabotage

sim-long: ## Run a million seeds of the simulator
	go test -count=1 -timeout 0 ./internal/protocol/sim -run TestSeeds -seeds 1000000

# These tests are slow under the race detector. They vary the data or start no goroutine, and shorter ones take the same
# concurrent paths. make test runs them all.
NOT_RACED ?= ^TestManual(GuidesRun|LinksResolve)$$ ^TestScripts$$/^(help|usage)$$ \
	^TestDriftingSamplesLandWithNoSettings$$ ^TestMixedRecordsEndAlikeInAnyOrder$$/_on_1$$ \
	^Test(Grace|Expiry)LosesNoFileAndLeavesNone$$ ^TestOrdinaryCommitsKeepTheMetadataSmall$$/^v[13]$$ \
	^TestTasksAreBoundedAndShareNoFile$$ ^TestTenThousandCommitsLeaveFewFilesForLittleWork$$ \
	^TestALargeBatchIsRefusedWholeAndReadInPieces$$/^(tiny|gzip|lz4|zstd_|many|framed) \
	^TestWhatCannotBeDividedIsRefusedWithTheMemoryThatItNeeds$$ ^TestADamagedFileIsRefused$$ \
	^TestEveryAnswerIsThatOfAResolverWithNoIndex$$/^seed_([2-9]|1[0-4])$$ \
	^TestARetypeConvertsEveryValueOrNone$$ ^TestAReplayRewritesAFileWhosePagesAreTooLargeForACompaction$$ \
	^TestBehaviourTellsAMapFromAStructInAnyBatches$$ ^TestAKeyedTablesFilesAreShortEnoughToIndexQuickly$$

# The longest packages start first, so that none runs alone at the end.
LONGEST := ./cmd/icefence ./internal/worker/output ./internal/catalog

# By default, the detector sleeps for a second at the end of each process.
race: export GORACE ?= atexit_sleep_ms=0
race: ## Run the tests of concurrent packages under the race detector (needs a C compiler)
	CGO_ENABLED=1 go test -race -vet=off -parallel 3 -timeout 20m -skip '$(subst $() ,|,$(strip $(NOT_RACED)))' \
		$(TESTFLAGS) $(LONGEST) $(filter-out $(LONGEST),$(CONCURRENT))

race-build: ## Only compile what make race needs
	CGO_ENABLED=1 go list -race -export -deps -test $(CONCURRENT) >/dev/null

itest: itest-install itest-previous ## Test the binary against real Kafka, Iceberg's REST catalog, PyIceberg and Spark
	go test -tags $(TAGS),itest -count=1 -v -parallel 3 -timeout 30m $(TESTFLAGS) ./itest

# The binary is built first because the run has no network.
chaos: itest-install build ## Break replicas, broker, catalog and disk under load for DURATION (Linux)
	itest/install.sh iproute
	ITEST_BINARY="$(CURDIR)/bin/icefence" go test -tags $(TAGS),chaos -count=1 -v -timeout 0 ./itest/chaos -chaos.duration $(DURATION) $(TESTFLAGS)

chaos-mirror: ## Break a mirror of PostgreSQL under a random workload for DURATION
	itest/install.sh kafka catalog python spark duckdb postgres connect debezium
	go test -tags $(TAGS),itest -count=1 -v -timeout 0 ./itest -run TestDebezium/through_faults \
		-mirror.seed 0 -mirror.duration $(DURATION) $(TESTFLAGS)

.PHONY: bench bench-smoke bench-install bench-keyed bench-scale bench-upkeep

# As in: make bench SCENARIOS=plain,avro RECORDS=200000. With neither, it rewrites the figures in the docs.
bench: bench-install ## Measure icefence beside Flink and the Kafka Connect sink (Linux)
	go test -tags $(TAGS),bench -count=1 -v -timeout 0 ./itest/bench -run TestBench $(if $(SCENARIOS)$(RECORDS),,-bench.docs) \
		$(if $(SCENARIOS),-bench.scenarios $(SCENARIOS)) $(if $(RECORDS),-bench.records $(RECORDS)) $(TESTFLAGS)

bench-smoke: bench-install ## Check that the benchmark works, on a few records
	go test -tags $(TAGS),bench -count=1 -v -parallel 3 ./itest/bench -bench.smoke $(TESTFLAGS)

bench-install: ## Install the servers, PyIceberg, DuckDB, Flink and Kafka Connect
	itest/install.sh kafka catalog python duckdb flink connect connect-sink

# As in: make bench-keyed ONLY='cpu|query' TESTFLAGS='-keyed.version 3 -keyed.flink=false'
bench-keyed: bench-install ## Measure keyed tables, beside Flink's upsert (Linux)
	go test -tags $(TAGS),bench -count=1 -v -timeout 0 ./itest/bench -run 'TestKeyed/($(ONLY))' $(TESTFLAGS)

bench-scale: ## Measure two cores against one, and rounds with many tables and partitions (Linux, taskset)
	itest/install.sh kafka catalog python
	go test -tags $(TAGS),bench -count=1 -v -timeout 60m ./itest/scale $(TESTFLAGS)

# As in: make bench-upkeep TESTFLAGS='-upkeep.commits 500 -upkeep.duration 1m'
bench-upkeep: ## Measure latency, a table after 10,000 commits, and a wide topic's table (Linux)
	itest/install.sh kafka catalog python
	go test -tags $(TAGS),bench -count=1 -v -timeout 0 ./itest/upkeep $(TESTFLAGS)

itest-install: ## Install the servers, PyIceberg, Spark, Kafka Connect, Debezium, Chromium and promtool
	itest/install.sh kafka kafka3 catalog spark python producers readers duckdb chromium promtool clouds seaweedfs azurite postgres connect connect-sink connect-transforms debezium curl

itest-previous: ## Build the previous release from git, for the upgrade test
	itest/install.sh previous

# A cached finding keeps the path of the checkout that it came from, where no exclusion of this one matches it.
lint: export GOLANGCI_LINT_CACHE ?= $(ITEST_CACHE)/golangci-lint-cache/$(firstword $(shell pwd -P | cksum))
lint: lint-install ## Run go vet, golangci-lint, ruff and mypy
	go vet -tags $(TAGS),itest,chaos,bench ./...
	"$(ITEST_CACHE)/golangci-lint/bin/golangci-lint" run --allow-serial-runners ./...
	cd itest/python && "$(ITEST_CACHE)/python-lint/bin/ruff" check --no-cache .
	cd itest/python && "$(ITEST_CACHE)/python-lint/bin/ruff" format --no-cache --diff .
	cd itest/python && "$(ITEST_CACHE)/python-lint/bin/mypy" --cache-dir "$(ITEST_CACHE)/python-lint/mypy-cache" \
		--python-executable "$(ITEST_CACHE)/python/bin/python" .

lint-install: ## Install the linters, and PyIceberg for its types
	itest/install.sh golangci-lint python-lint python
