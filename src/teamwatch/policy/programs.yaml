# What common programs do with their arguments. A policy can add to it: see docs/reference/coding-agents.md.
# A key may name several programs. One that is not listed may read any file that its arguments name.

": true false echo printf pwd sleep test [ which type whoami id date uname hostname seq expr basename dirname": {operands: text...}
"ls tree du df stat realpath readlink ps pgrep pkill kill lsof tr exit return set shift wait trap read printenv": {operands: text...}
# These show nothing of what a file says.
"wc md5sum sha1sum sha256sum sha512sum shasum cksum file man": {operands: text...}
"cat tac nl rev less more bat strings hexdump od zcat bzcat xzcat paste join comm cmp column fold fmt expand": {operands: read...}
"base64 base32": {operands: read..., options: {text: -w, read: -i, write: -o}}
"head tail": {operands: read..., options: {text: -n -c --lines --bytes}}
cut: {operands: read..., options: {text: -d -f -c -b}}
diff: {operands: read..., options: {text: -U -x --exclude -I}, recursive: -r --recursive}
sort: {operands: read..., options: {write: -o --output, text: -k -t -S -T}}
uniq: {operands: read write, options: {text: -f -s -w}}
xxd: {operands: read write, options: {text: -s -l -c -g}}
iconv: {operands: read..., options: {write: -o --output, text: -f -t}}
"jq gojq": {operands: text read..., options: {read: -f --from-file, text: --indent}, no_first: -f --from-file}
yq: {operands: text read..., in_place: -i --inplace}
"awk gawk mawk": {operands: text read..., options: {read: -f, text: -F -v -i}, no_first: -f, in_place: -i}
"sed gsed":
  operands: text read...
  options: {text: -e --expression -l, read: -f --file}
  no_first: -e --expression -f --file
  in_place: -i --in-place
"perl ruby": {operands: read maybe..., options: {text: -e -E -I -M}, no_first: -e -E, in_place: -i}
"grep egrep fgrep":
  operands: text search...
  options:
    text: -e --regexp -A -B -C -m --max-count --exclude --exclude-dir -d --after-context --before-context --context
    read: -f --file
    filter: --include
  no_first: -e --regexp -f --file
  recursive: -r -R --recursive --dereference-recursive
  no_lines: -l -L -c -q --files-with-matches --files-without-match --count --quiet
  no_names: -h --no-filename
"rg ag ack": &ripgrep
  operands: text search...
  options:
    text: -e --regexp -A -B -C -m --max-count -t --type -T --type-not -r --replace --max-depth -M -j --color --sort --after-context --before-context --context
    read: -f --file
    filter: -g --glob --include
  no_first: -e --regexp -f --file --files
  recursive: true
  no_lines: -l -c -q --files --files-with-matches --files-without-match --count --quiet
  no_names: -I --no-filename --json --heading -p --pretty

"tee sponge": {operands: write...}
touch: {operands: write..., options: {text: -d -t -r --date --reference}}
mkdir: {operands: write..., options: {text: -m --mode}}
truncate: {operands: write..., options: {text: -s --size -r}}
"chmod chown chgrp": {operands: text write..., no_first: -x -w -r --reference, recursive: -R --recursive}
"rm rmdir unlink shred trash": {operands: delete...}
cp: {operands: read... into, options: {into: -t --target-directory, text: -S}, recursive: -r -R -a --recursive --archive}
install: {operands: read... into, options: {into: -t --target-directory, text: -m -o -g --mode}}
mv: {operands: move... into, options: {into: -t --target-directory, text: -S}, recursive: true}
ln: {operands: link... into, options: {into: -t --target-directory}}
split: {operands: read write, options: {text: -l -b -n -a -C}}
rename: {operands: text write...}
mktemp: {operands: text..., options: {write: -p}}
"cc gcc g++ c++ clang clang++ rustc": {options: {write: -o}}
dd: {operands: text..., options: {read: if=, write: of=}}
"gzip gunzip bzip2 bunzip2 xz unxz zstd": {operands: read..., options: {write: -o}, in_place: true, unless: -c --stdout -t -l}
zip: {operands: write read..., options: {text: -x}, recursive: -r}
unzip: {operands: read text..., options: {chdir: -d}, edits_tree: true, any_file: true, unless: -l -t -p -v}
patch: {operands: write read, options: {read: -i --input, write: -o --output, chdir: -d --directory, text: -p}, edits_tree: true, any_file: true, unless: --dry-run}
"vi vim nvim nano emacs ed": {operands: read..., in_place: true}
"black isort rustfmt": &formatter
  {operands: edit..., options: {text: -l --line-length --config --exclude --profile --edition}, edits_tree: true, unless: --check --diff --check-only}
ruff: {operands: text..., subcommands: {format: *formatter, check: {<<: *formatter, edits_tree: --fix}}}
"venv virtualenv": {operands: write..., options: {text: -p --python --prompt}}
"prettier eslint gofmt": {operands: edit..., options: {text: -c --config --ext --ignore-path}, edits_tree: --write -w --fix}

curl:
  operands: host...
  options:
    text: -X --request -H --header -u --user -A --user-agent -e -m --max-time --connect-timeout -w --write-out --retry -r
    data: -d --data --data-binary --data-ascii --data-urlencode --json -F --form
    read: -T --upload-file -K --config -b --cookie --cacert --cert --key --netrc-file
    write: -o --output -c --cookie-jar -D --dump-header
    host: --url -x --proxy
    chdir: --output-dir
  connects: true
  edits_tree: -O --remote-name
wget:
  operands: host...
  options: {write: -O --output-document -o -P --directory-prefix, read: -i --input-file --post-file --body-file, text: -T -t -U --header --post-data}
  connects: true
  edits_tree: true
  unless: --spider
"http https xh": {operands: maybe..., connects: true}
"ssh mosh": {operands: host text..., options: {text: -p -l -o -L -R -D -J -F -i -b -c -m -W}, connects: true}
"scp sftp": {operands: remote... remote, options: {text: -P -o -i -F -J -l}, recursive: -r}
rsync: {operands: remote... remote, options: {text: -e --exclude --include --filter}, recursive: -r -a --recursive --archive}
"nc ncat netcat telnet ftp ping ping6 traceroute dig nslookup host whois": {operands: host text..., options: {text: -c -w -W -p -i -t -q}, connects: true}
"http.server socat nmap mail sendmail gh glab aws gcloud gsutil az kubectl helm terraform heroku vercel netlify flyctl twine rclone":
  {connects: true}
"psql mysql redis-cli mongosh": {operands: url..., options: {host: -h --host, read: -f --file}, connects: true}
openssl: {options: {read: -in -key, write: -out -keyout}, subcommands: {s_client: {options: {host: -connect}, connects: true}}}
"apt apt-get dnf yum apk brew pacman gem composer pipx":
  subcommands: {"install update upgrade add create search download push publish require": &network {operands: text..., connects: true}}
"conda mamba micromamba":
  subcommands:
    "install update upgrade create search": *network
    run: {operands: command, options: {text: -n --name -p --prefix, chdir: --cwd}}
"docker podman docker-compose":
  subcommands:
    "pull push login build search": *network
    "run up": {options: {read: --env-file}, connects: true}
    compose:
      options: {read: --env-file, text: -f --file -p}
      subcommands: {"up run create pull push build watch publish": {operands: text..., connects: true}}

"env": {operands: command, options: {text: -u --unset, chdir: -C --chdir, script: -S --split-string}}
"sudo doas": {operands: command, options: {text: -u -g -p -h --user --group, chdir: -D --chdir}}
"nohup builtin setsid unbuffer caffeinate busybox xvfb-run corepack": {operands: command}
exec: {operands: command, options: {text: -a}}
time: {operands: command, options: {text: -f --format, write: -o --output}}
command: {operands: command, unless: -v -V}
"nice ionice stdbuf strace": {operands: command, options: {text: -n -c -i -o -e -p}}
"timeout gtimeout": {operands: text command, options: {text: -s --signal -k --kill-after}}
"flock taskset chrt": {operands: text command, options: {script: -c --command, text: -w}}
watch: {operands: script..., options: {text: -n --interval}}
su: {operands: text..., options: {script: -c --command}}
"npx bunx": {operands: command, options: {text: -p --package, script: -c}, connects: -y --yes -p --package}
"uvx pnpx": {operands: command, options: {text: -p --python --package --from --with}, connects: true}
dotenv: {operands: command, options: {read: -e -f}}

"python python2 python3 pypy3": {operands: read maybe..., options: {text: -c -W -X, command: -m}, no_first: -c}
"node deno tsx ts-node php lua Rscript": {operands: read maybe..., options: {text: -e -p -r --eval --print, read: --env-file}, no_first: -e -p --eval --print, tests: --test}
"pytest py.test unittest tox nox jest vitest mocha rspec phpunit ctest bats": &tests
  {operands: text..., tests: true, unless: --collect-only --co --list -list --listTests --no-run --fixtures -h --help --version}
coverage: {subcommands: {run: {operands: read maybe..., options: {command: -m}}}}
"playwright dotnet swift mix rake bazel": {subcommands: {test: *tests}}
"make just gradle gradlew mvn mvnw":
  operands: text...
  options: {chdir: -C --directory, text: -f -j}
  subcommands: {"test tests check verify": {operands: text..., tests: true, unless: -n --dry-run}}
"pip pip3": {subcommands: {"install download wheel index": {operands: text..., options: {read: -r --requirement, write: -t --target --prefix -d --dest}, connects: true}}}
"uv poetry pipenv pdm hatch bundle rye":
  options: {chdir: --directory -C}
  subcommands:
    "run exec": {operands: command, options: {text: --with --python -p --extra --group --project --package, read: --env-file, chdir: --directory}}
    "add install sync lock update publish": *network
    pip: {subcommands: {"install sync compile": *network}}
    test: *tests
"npm pnpm yarn bun":
  options: {chdir: --prefix -C --cwd --dir, text: --filter -w --workspace}
  subcommands:
    "install i ci add update upgrade publish audit view info outdated login dlx": *network
    "test test:* t jest vitest": *tests
    "run run-script": {operands: text..., subcommands: {"test test:*": *tests}}
    "exec x": {operands: command}
cargo: {subcommands: {"test nextest": *tests, "install publish update fetch add search": *network, fmt: {edits_tree: true, unless: --check}}}
go: {subcommands: {test: *tests, build: {options: {write: -o}}, "get install": *network, mod: {subcommands: {"download tidy": *network}}, fmt: {edits_tree: true}}}

git:
  operands: text...
  options: {chdir: -C --work-tree, text: -c --git-dir --namespace}
  subcommands:
    "fetch ls-remote send-email": {operands: text..., connects: true}
    push: {operands: text..., options: {text: -o --push-option --repo --receive-pack}, connects: true}
    clone: {operands: remote write, options: {text: -b --branch --depth -o --origin -c --filter}, edits_tree: true}
    init: {operands: write, options: {text: -b --initial-branch --template}}
    subtree: {operands: text..., edits_tree: true, subcommands: {push: *network, "pull add": {operands: text..., connects: true, edits_tree: true}}}
    pull: {operands: text..., connects: true, edits_tree: true}
    submodule: {operands: text..., subcommands: {"update add": {operands: text..., connects: true, edits_tree: true}, foreach: {operands: script...}}}
    remote: {operands: text..., subcommands: {"update show prune": *network}}
    "merge rebase cherry-pick revert": {operands: text..., edits_tree: true}
    am: {operands: text..., edits_tree: true, any_file: true}
    checkout: {operands: text write..., after_dashes: write, edits_tree: true, unless: -b -B}
    switch: {operands: text..., edits_tree: true, unless: -c -C --create}
    restore: {operands: write..., options: {text: -s --source}, unless: --staged -S}
    reset: {operands: text..., edits_tree: --hard --merge --keep}
    stash: {operands: text..., edits_tree: true, any_file: -u --include-untracked -a --all, subcommands: {"list show drop": {operands: text...}}}
    clean: {operands: text..., options: {text: -e --exclude}, unless: -n --dry-run}
    apply: {operands: read..., edits_tree: true, any_file: true, unless: --check --stat}
    rm: {operands: delete..., unless: --cached -n --dry-run}
    mv: {operands: move... into, recursive: true}
    commit: {operands: text..., options: {text: -m --message, read: -F --file}}
    "show cat-file": {operands: revision..., after_dashes: maybe}
    "diff log blame": {operands: maybe..., options: {text: -n -S -G --grep --author --since --format --pretty, write: --output}}
    grep: {<<: *ripgrep, no_names: -h --heading}
    worktree: {operands: text..., subcommands: {add: {operands: write text, options: {text: -b -B}}, remove: {operands: delete}}}
    config: {operands: text..., options: {text: --type}}
