-- `seq` and `step` are the journal's head. Every append moves them, and fails if they have moved.
CREATE TABLE workspaces (
    id     BIGINT PRIMARY KEY,
    tenant TEXT NOT NULL,
    name   TEXT COLLATE "C" NOT NULL,
    seq    BIGINT NOT NULL,
    step   BIGINT NOT NULL,
    UNIQUE (tenant, name)
) WITH (fillfactor = 50);

-- The truth. An event is at step 0 of its seq; rows that are no event follow it at steps 1, 2, ...
CREATE TABLE journal (
    workspace   BIGINT NOT NULL,
    seq         BIGINT NOT NULL,
    step        BIGINT NOT NULL,
    kind        BIGINT NOT NULL,
    thread_id   TEXT,
    command_key TEXT,
    result      TEXT,
    body        TEXT NOT NULL
);
CREATE UNIQUE INDEX journal_in_order ON journal (workspace, seq, step);
CREATE INDEX journal_by_thread ON journal (workspace, thread_id, seq, step) WHERE thread_id IS NOT NULL;

-- Threads, desks, proposals and runs, as of the journal's head.
CREATE TABLE records (
    workspace   BIGINT NOT NULL,
    kind        TEXT NOT NULL,
    id          TEXT NOT NULL,
    created_seq BIGINT NOT NULL,
    status      TEXT NOT NULL,
    thread_id   TEXT,
    owner       TEXT,
    body        TEXT NOT NULL,
    PRIMARY KEY (workspace, kind, id)
);
CREATE INDEX records_in_order ON records (workspace, kind, created_seq);
CREATE INDEX records_by_status ON records (workspace, kind, status, created_seq);
CREATE INDEX records_at_work ON records (owner) WHERE status = 'working';

-- A checkpoint, with the hashes of the command and message ids journalled since the one before.
CREATE TABLE checkpoints (
    workspace BIGINT NOT NULL,
    seq       BIGINT NOT NULL,
    step      BIGINT NOT NULL,
    hashes    BYTEA NOT NULL,
    PRIMARY KEY (workspace, seq, step)
);

-- Each artifact as of the last checkpoint: a saved version (0 for none), and the events since.
CREATE TABLE trails (
    workspace     BIGINT NOT NULL,
    artifact_id   TEXT NOT NULL,
    saved_version BIGINT NOT NULL,
    seqs          TEXT NOT NULL,
    PRIMARY KEY (workspace, artifact_id)
);

-- An artifact saved whole, with the events that led to it from the saved version before.
CREATE TABLE saved_versions (
    workspace   BIGINT NOT NULL,
    artifact_id TEXT NOT NULL,
    version     BIGINT NOT NULL,
    seqs        TEXT NOT NULL,
    body        TEXT NOT NULL,
    PRIMARY KEY (workspace, artifact_id, version)
);

-- A node's lease on the runs that it has claimed, by the database's clock.
CREATE TABLE nodes (
    id         TEXT PRIMARY KEY,
    expires_at TIMESTAMPTZ NOT NULL
);

-- Wake-ups, live frames and presence on their way to the other nodes. Losing it loses no event.
CREATE UNLOGGED TABLE relay (
    node    TEXT NOT NULL,
    number  BIGINT NOT NULL,
    sent_at TIMESTAMPTZ NOT NULL DEFAULT now(),
    body    TEXT NOT NULL,
    PRIMARY KEY (node, number)
);
