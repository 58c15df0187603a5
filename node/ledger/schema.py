"""The ledger's tables. An upgrade appends a step; a step that has been released never changes."""

STEPS = (
    """
    CREATE TABLE studies (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        uid TEXT NOT NULL UNIQUE,
        patient_id TEXT NOT NULL DEFAULT '',
        accession_number TEXT NOT NULL DEFAULT '',
        study_date TEXT NOT NULL DEFAULT '',
        sender TEXT NOT NULL DEFAULT '',
        queue TEXT NOT NULL DEFAULT 'MG',
        modality TEXT,
        complete INTEGER NOT NULL DEFAULT 0,
        purpose TEXT NOT NULL DEFAULT 'clinical',
        state TEXT NOT NULL,
        reason TEXT NOT NULL DEFAULT '',
        revision INTEGER NOT NULL DEFAULT 0,
        objects INTEGER NOT NULL DEFAULT 0,
        first_received_at REAL NOT NULL,
        received_at REAL NOT NULL,
        quiet_s REAL,
        due_at REAL NOT NULL DEFAULT 0,
        job TEXT,
        failures INTEGER NOT NULL DEFAULT 0,
        inputs TEXT NOT NULL DEFAULT '',
        clinical TEXT NOT NULL DEFAULT '',
        generation INTEGER NOT NULL DEFAULT 0,
        finished_at REAL,
        in_spool INTEGER NOT NULL DEFAULT 1
    );
    CREATE INDEX studies_by_state ON studies (state);
    CREATE INDEX studies_by_accession ON studies (accession_number);
    CREATE INDEX studies_receiving ON studies (queue, due_at) WHERE state = 'receiving';
    -- 'clinical' sorts after 'backfill'.
    CREATE INDEX studies_queued ON studies (queue, purpose DESC, id) WHERE state = 'queued';
    CREATE INDEX studies_in_spool ON studies (finished_at) WHERE in_spool;

    CREATE TABLE counts (state TEXT PRIMARY KEY, studies INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TRIGGER count_new AFTER INSERT ON studies BEGIN
        INSERT INTO counts VALUES (new.state, 1) ON CONFLICT DO UPDATE SET studies = studies + 1;
    END;
    CREATE TRIGGER count_moved AFTER UPDATE OF state ON studies WHEN new.state != old.state BEGIN
        INSERT INTO counts VALUES (new.state, 1) ON CONFLICT DO UPDATE SET studies = studies + 1;
        UPDATE counts SET studies = studies - 1 WHERE state = old.state;
    END;
    CREATE TRIGGER count_erased AFTER DELETE ON studies BEGIN
        UPDATE counts SET studies = studies - 1 WHERE state = old.state;
    END;

    -- Every patient ID that a study ever carried, so that erasure finds it under any of them.
    CREATE TABLE patients (
        study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
        patient_id TEXT NOT NULL,
        PRIMARY KEY (study, patient_id)
    ) WITHOUT ROWID;
    CREATE INDEX patients_by_id ON patients (patient_id);

    CREATE TABLE objects (
        study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
        sop_instance_uid TEXT NOT NULL,
        file TEXT NOT NULL,
        sha256 TEXT,
        has_pixels INTEGER NOT NULL,
        PRIMARY KEY (study, sop_instance_uid)
    ) WITHOUT ROWID;

    CREATE TABLE results (
        study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
        generation INTEGER NOT NULL,
        created_at REAL NOT NULL,
        assessment TEXT NOT NULL,
        basis TEXT NOT NULL,
        content TEXT NOT NULL,
        PRIMARY KEY (study, generation)
    );

    CREATE TABLE deliveries (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
        destination TEXT NOT NULL,
        path TEXT NOT NULL,
        failures INTEGER NOT NULL DEFAULT 0,
        error TEXT NOT NULL DEFAULT '',
        due_at REAL,  -- NULL once delivered
        UNIQUE (study, destination, path)
    );
    CREATE INDEX deliveries_waiting ON deliveries (destination, due_at) WHERE due_at IS NOT NULL;

    CREATE TABLE destinations (
        name TEXT PRIMARY KEY,
        routing TEXT,  -- what it takes, as of the node's last start; NULL once it has left the settings
        delivered INTEGER NOT NULL DEFAULT 0,
        last_delivery_at REAL,
        last_error TEXT NOT NULL DEFAULT '',
        failures INTEGER NOT NULL DEFAULT 0,
        due_at REAL NOT NULL DEFAULT 0
    ) WITHOUT ROWID;

    -- Studies that are being pulled from the archive, and why.
    CREATE TABLE expected (uid TEXT PRIMARY KEY, purpose TEXT NOT NULL, until REAL NOT NULL) WITHOUT ROWID;

    CREATE TABLE events (
        id INTEGER PRIMARY KEY,
        study INTEGER REFERENCES studies ON DELETE CASCADE,  -- NULL for the node's own
        at REAL NOT NULL,
        event TEXT NOT NULL,
        detail TEXT NOT NULL
    );
    CREATE INDEX events_by_study ON events (study);
    """,
)
