version: "2"

run:
  build-tags: [disable_grpc_modules, itest, chaos, bench]

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - lll
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
    - zerologlint

  settings:
    depguard:
      rules:
        catalog:
          files: ["${base-path}/catalog/**", "${base-path}/internal/catalog/**"]
          deny:
            - {pkg: github.com/icefence/icefence/coordinator, desc: "the roles meet only through control and internal/dest"}
            - {pkg: github.com/icefence/icefence/internal/coordinator, desc: "the roles meet only through control and internal/dest"}
            - {pkg: github.com/icefence/icefence/worker, desc: "the roles meet only through control and internal/dest"}
        coordinator:
          files: ["${base-path}/coordinator/**", "${base-path}/internal/coordinator/**"]
          deny:
            - {pkg: github.com/icefence/icefence/catalog, desc: "the roles meet only through control and internal/dest"}
            - {pkg: github.com/icefence/icefence/internal/catalog, desc: "the roles meet only through control and internal/dest"}
            - {pkg: github.com/icefence/icefence/worker, desc: "the roles meet only through control and internal/dest"}
        worker:
          files: ["${base-path}/worker/**", "${base-path}/internal/worker/**"]
          deny:
            - {pkg: github.com/icefence/icefence/catalog, desc: "the roles meet only through control and internal/dest"}
            - {pkg: github.com/icefence/icefence/internal/catalog, desc: "the roles meet only through control and internal/dest"}
            - {pkg: github.com/icefence/icefence/coordinator, desc: "the roles meet only through control and internal/dest"}
            - {pkg: github.com/icefence/icefence/internal/coordinator, desc: "the roles meet only through control and internal/dest"}
        config:
          files:
            - "${base-path}/internal/{auth,authtest,kafka,store,archive,datafile,rewrite,redrive,resolve,worker,coordinator,catalog,record,protocol,dest}/**"
            - "!${base-path}/internal/catalog/catalog.go"
            - "${base-path}/internal/service/web/**"
            - "${base-path}/worker/internal/**"
            - "!$test"
          deny:
            - {pkg: github.com/icefence/icefence/internal/config, desc: "below the wiring, take only the values needed"}
        pure:
          files:
            - "${base-path}/internal/protocol/{ledger,round,claim,pause,health,maintenance,metadata,guard,order,keyed}/**"
            - "${base-path}/internal/status/**"
            - "${base-path}/internal/retype/*.go"
            - "${base-path}/internal/retype/convert/**"
            - "${base-path}/internal/record/{pipeline,decode,partition,route,shape,schema,column,spec,variant}/**"
            - "!$test"
          deny:
            - {pkg: os, desc: "a pure package does no I/O"}
            - {pkg: syscall, desc: "a pure package does no I/O"}
            - {pkg: io/fs, desc: "a pure package does no I/O"}
            - {pkg: io/ioutil, desc: "a pure package does no I/O"}
            - {pkg: net$, desc: "a pure package does no I/O"}
            - {pkg: net/http, desc: "a pure package does no I/O"}
            - {pkg: database/sql, desc: "a pure package does no I/O"}
            - {pkg: gocloud.dev, desc: "a pure package does no I/O"}
            - {pkg: github.com/apache/iceberg-go/io, desc: "a pure package does no I/O"}
            - {pkg: github.com/apache/iceberg-go/catalog, desc: "a pure package does no I/O"}
            - {pkg: github.com/twmb/franz-go/pkg/kgo, desc: "a pure package does no I/O"}
            - {pkg: github.com/twmb/franz-go/pkg/kadm, desc: "a pure package does no I/O"}
            - {pkg: github.com/icefence/icefence/internal/kafka, desc: "a pure package does no I/O"}
            - {pkg: github.com/icefence/icefence/internal/store, desc: "a pure package does no I/O"}
            - {pkg: crypto/rand, desc: "randomness is an input of a pure package"}
            - {pkg: log, desc: "a pure package returns what is to be logged"}
            - {pkg: github.com/rs/zerolog, desc: "a pure package returns what is to be logged"}
        simulator:
          files: ["$all", "!$test", "!${base-path}/internal/protocol/sim/**"]
          deny:
            - {pkg: github.com/icefence/icefence/internal/protocol/sim, desc: "the simulator and its sabotage stay out of the binary"}

    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]

    # The exclusions confine the rules about pure packages to those packages.
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker|Local|LoadLocation)$
          msg: time is an input of a pure package
        - pattern: ^context\.With(Timeout|Deadline)(Cause)?$
          msg: time is an input of a pure package
        - pattern: ^(rand\.(N|Int|Uint|Float|Perm|Shuffle|Read|Norm|Exp)\w*|uuid\.New(String|Random|UUID|V6|V7)?)$
          msg: randomness is an input of a pure package
        - pattern: ^(fmt\.Print(f|ln)?|print|println)$
          msg: a pure package does no I/O
        - pattern: ^guard\.Guard\.SwitchOff$
          msg: only a test may switch a guard off

    lll:
      line-length: 120
      tab-width: 4

    nolintlint:
      require-explanation: true
      require-specific: true

    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: exported
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-equal
        - name: time-naming
        - name: unreachable-code
        - name: use-any
        - name: var-declaration
        - name: var-naming
        - name: waitgroup-by-value

    misspell:
      # The project spells as in Britain, and its libraries as in America.
      ignore-rules: [cancelled, cancelling]

  exclusions:
    rules:
      - linters: [forbidigo]
        text: pure package
        path-except: ^(internal/status|internal/protocol/(ledger|round|claim|pause|health|maintenance|metadata|guard|keyed|order)|internal/record/(pipeline|decode|partition|route|shape|schema|column|spec|variant))/
      - linters: [forbidigo, unparam]
        path: _test\.go$
      # Only names outside internal/ are a promise that needs a comment each.
      - linters: [revive]
        path: (^|/)internal/
        text: "^exported: .* should have comment"
      # In product code a failed Close can lose data, so there it is always checked or visibly discarded.
      - linters: [errcheck]
        path: (_test\.go$|^itest/)
        text: "Close` is not checked"
