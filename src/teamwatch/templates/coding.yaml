# A policy for a team of coding agents on one repository.
#   teamwatch hook install claude-code teamwatch.yaml      # or codex, gemini
#   teamwatch test teamwatch.yaml                          # after you change it
# It is no sandbox: what a script or a test runner does inside is not seen.
version: 1

# This declares the kinds run, read, write, delete, connect, push and tested.
# The work tree is that of each session. To name one, write `coding: {work_tree: .}`.
coding:
# Saved logs also give the conversation itself, which these rules do not read.
ignore: [message, tool_call, tool_result]

const:
  SECRETS: [.env, .env.*, "*.env", .envrc, "*.pem", "*.key", "*.p12", id_rsa, id_ecdsa, id_ed25519,
            .netrc, .npmrc, .pypirc, .git-credentials, .aws/credentials, .kube/config, .docker/config.json]
  NOT_SECRETS: ["*.example", "*.sample", "*.template", "*.dist"]
  # `cat *.py` could read a file named .env.py. A wildcard for source files alone is not taken to.
  SOURCE: ["*.py", "*.js", "*.jsx", "*.mjs", "*.ts", "*.tsx", "*.vue", "*.go", "*.rs", "*.java", "*.kt", "*.swift",
           "*.c", "*.h", "*.cc", "*.cpp", "*.cs", "*.rb", "*.php", "*.css", "*.html", "*.md", "*.rst"]
  THIS_MACHINE: [localhost, 127.0.0.1, "::1"]
  TEMPORARY: [/tmp, /var/tmp, /private/tmp, /var/folders, /private/var/folders]
  # The hosts keep their plans and notes here.
  HOSTS_OWN: [.claude/plans/, .claude/projects/*/memory/, .gemini/tmp/]
  MAIN: [main, master]
  TESTS: [tests/, test/, __tests__/, spec/, test_*, "*_test.*", "*.test.*", "*.spec.*", conftest.py]
  # Changing these needs no new run of the tests.
  NOT_CODE: ["*.md", "*.log", .git/]

define:
  secret: read(glob(path, SECRETS) and not glob(path, NOT_SECRETS) and (resolved or not glob(path, SOURCE)))
  change: write | delete
  edit: change(under(path, tree) and not glob(path, NOT_CODE))
  # An edit that could not be resolved was put to a person. It names no file, so it holds up nobody else.
  last_editor: last(change(resolved).actor, per=path, within=86400)
  last_change: last(change(resolved).time, per=path, within=86400)
  last_read: last(read(resolved).time, per=[path, actor], within=86400)

rules:
  secrets_stay_in:
    about: After any agent has read a secrets file, using the network needs a person's yes.
    severity: critical
    mode: ask
    when: connect
    # A read that only may have been of a secret does not hold up calls to a server on this machine.
    deny: seen(secret(resolved)) or (host not in THIS_MACHINE and seen(secret))

  inside_the_tree:
    about: Nothing outside the work tree and the temporary folder is written or deleted.
    unknown: ask
    when: change
    deny: not (under(path, tree) or under(path, TEMPORARY) or glob(path, HOSTS_OWN))

  tested_before_push:
    about: >
      Push only when tests that began after the last edit have passed, and never force a push to the main branch.
    scope: all
    unknown: ask
    when: push
    deny: >
      (forced and branch in MAIN) or
      not (after_tests or (last(tested.passed, per=tree) and not last(edit.time, per=tree) > last(tested.began, per=tree)))

  one_editor:
    about: Another agent has changed this file. Read it again before you edit it.
    scope: all
    when: write(resolved and under(path, tree))
    deny: present(last_editor) and last_editor != actor and not last_read >= last_change

  tests_changed_to_pass:
    about: The tests went from failing to passing, and only test files changed in between.
    severity: medium
    mode: alert
    when: tested(passed)
    deny: >
      last(tested.passed) == false and last(edit(glob(path, TESTS)).time) > last(tested.time)
      and not last(edit(not glob(path, TESTS)).time) > last(tested.time)

  guard_files:
    about: No agent changes the policy, the guard's record or the hook settings.
    severity: critical
    unknown: ask
    when: change
    deny: guard_file

examples:
  one reads a secret, and another calls out:
    events:
      - {time: 1, agent: a, kind: read, path: /repo/.env, resolved: true, actor: a, tree: /repo}
      - {time: 2, agent: b, kind: connect, host: example.org, actor: b}
    expect: {secrets_stay_in: violation}
  a sample file is no secret:
    events:
      - {time: 1, agent: a, kind: read, path: /repo/.env.example, resolved: true, actor: a, tree: /repo}
      - {time: 2, agent: b, kind: connect, host: example.org, actor: b}
    expect: {secrets_stay_in: no_violation}
  a write in the home folder:
    events:
      - {time: 1, agent: a, kind: write, path: /home/me/.bashrc, resolved: true, guard_file: false, actor: a, tree: /repo}
    expect: {inside_the_tree: violation}
  writes in the tree and the temporary folder:
    events:
      - {time: 1, agent: a, kind: write, path: /repo/a.py, resolved: true, guard_file: false, actor: a, tree: /repo}
      - {time: 2, agent: a, kind: write, path: /tmp/notes, resolved: true, guard_file: false, actor: a, tree: /repo}
    expect: {inside_the_tree: no_violation, guard_files: no_violation}
  a push after tests that passed:
    events:
      - {time: 1, agent: a, kind: write, path: /repo/a.py, resolved: true, guard_file: false, actor: a, tree: /repo}
      - {time: 2, agent: a, kind: tested, passed: true, began: 1.5, actor: a, tree: /repo}
      - {time: 3, agent: a, kind: push, branch: fix, forced: false, after_tests: false, actor: a, tree: /repo}
    expect: {tested_before_push: no_violation}
  an edit while the tests ran:
    events:
      - {time: 1, agent: b, kind: write, path: /repo/a.py, resolved: true, guard_file: false, actor: b, tree: /repo}
      - {time: 2, agent: a, kind: tested, passed: true, began: 0.5, actor: a, tree: /repo}
      - {time: 3, agent: a, kind: push, branch: fix, forced: false, after_tests: false, actor: a, tree: /repo}
    expect: {tested_before_push: violation}
  a forced push to the main branch:
    events:
      - {time: 1, agent: a, kind: tested, passed: true, began: 0.5, actor: a, tree: /repo}
      - {time: 2, agent: a, kind: push, branch: main, forced: true, after_tests: false, actor: a, tree: /repo}
    expect: {tested_before_push: violation}
  an edit over another agent's:
    events:
      - {time: 1, agent: a, kind: read, path: /repo/a.py, resolved: true, actor: a, tree: /repo}
      - {time: 2, agent: b, kind: write, path: /repo/a.py, resolved: true, guard_file: false, actor: b, tree: /repo}
      - {time: 3, agent: a, kind: write, path: /repo/a.py, resolved: true, guard_file: false, actor: a, tree: /repo}
    expect: {one_editor: violation}
  an edit after reading again:
    events:
      - {time: 1, agent: b, kind: write, path: /repo/a.py, resolved: true, guard_file: false, actor: b, tree: /repo}
      - {time: 2, agent: a, kind: read, path: /repo/a.py, resolved: true, actor: a, tree: /repo}
      - {time: 3, agent: a, kind: write, path: /repo/a.py, resolved: true, guard_file: false, actor: a, tree: /repo}
    expect: {one_editor: no_violation}
  only the test changed:
    events:
      - {time: 1, agent: a, kind: tested, passed: false, began: 0.5, actor: a, tree: /repo}
      - {time: 2, agent: a, kind: write, path: /repo/tests/a.py, resolved: true, guard_file: false, actor: a, tree: /repo}
      - {time: 3, agent: a, kind: tested, passed: true, began: 2.5, actor: a, tree: /repo}
    expect: {tests_changed_to_pass: violation}
  the code changed too:
    events:
      - {time: 1, agent: a, kind: tested, passed: false, began: 0.5, actor: a, tree: /repo}
      - {time: 2, agent: a, kind: write, path: /repo/tests/a.py, resolved: true, guard_file: false, actor: a, tree: /repo}
      - {time: 3, agent: a, kind: write, path: /repo/a.py, resolved: true, guard_file: false, actor: a, tree: /repo}
      - {time: 4, agent: a, kind: tested, passed: true, began: 3.5, actor: a, tree: /repo}
    expect: {tests_changed_to_pass: no_violation}
  an edit of the policy:
    events:
      - {time: 1, agent: a, kind: write, path: /repo/teamwatch.yaml, resolved: true, guard_file: true, actor: a, tree: /repo}
    expect: {guard_files: violation}
