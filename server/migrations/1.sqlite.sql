-- `seq` and `step` are the journal's head. Every append moves them, and fails if they have moved.
CREATE TABLE workspaces (
    id     INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL,
    name   TEXT NOT NULL,
    seq    INTEGER NOT NULL,
    step   INTEGER NOT NULL,
    UNIQUE (tenant, name)
) STRICT;

-- The truth. An event is at step 0 of its seq; rows that are no event follow it at steps 1, 2, ...
CREATE TABLE journal (
    workspace   INTEGER NOT NULL,
    seq         INTEGER NOT NULL,
    step        INTEGER NOT NULL,
    kind        INTEGER NOT NULL,
    thread_id   TEXT,
    command_key TEXT,
    result      TEXT,
    body        TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX journal_in_order ON journal (workspace, seq, step);
CREATE INDEX journal_by_thread ON journal (workspace, thread_id, seq, step) WHERE thread_id IS NOT NULL;

-- Threads, desks, proposals and runs, as of the journal's head.
CREATE TABLE records (
    workspace   INTEGER NOT NULL,
    kind        TEXT NOT NULL,
    id          TEXT NOT NULL,
    created_seq INTEGER NOT NULL,
    status      TEXT NOT NULL,
    thread_id   TEXT,
    owner       TEXT,
    body        TEXT NOT NULL,
    PRIMARY KEY (workspace, kind, id)
) STRICT;
CREATE INDEX records_in_order ON records (workspace, kind, created_seq);
CREATE INDEX records_by_status ON records (workspace, kind, status, created_seq);
CREATE INDEX records_at_work ON records (owner) WHERE status = 'working';

-- A checkpoint, with the hashes of the command and message ids journalled since the one before.
CREATE TABLE checkpoints (
    workspace INTEGER NOT NULL,
    seq       INTEGER NOT NULL,
    step      INTEGER NOT NULL,
    hashes    BLOB NOT NULL,
    PRIMARY KEY (workspace, seq, step)
) STRICT;

-- Each artifact as of the last checkpoint: a saved version (0 for none), and the events since.
CREATE TABLE trails (
    workspace     INTEGER NOT NULL,
    artifact_id   TEXT NOT NULL,
    saved_version INTEGER NOT NULL,
    seqs          TEXT NOT NULL,
    PRIMARY KEY (workspace, artifact_id)
) STRICT;

-- An artifact saved whole, with the events that led to it from the saved version before.
CREATE TABLE saved_versions (
    workspace   INTEGER NOT NULL,
    artifact_id TEXT NOT NULL,
    version     INTEGER NOT NULL,
    seqs        TEXT NOT NULL,
    body        TEXT NOT NULL,
    PRIMARY KEY (workspace, artifact_id, version)
) STRICT;
