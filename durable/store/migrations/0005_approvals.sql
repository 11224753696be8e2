-- approvals        one request for each visit to an approval; its row is the lock for the other two
-- approvers        who may decide in each stage, and how they did
-- approval_trail   all that happened to a request, which is only ever added to

CREATE TABLE durable.approvals (
    id uuid PRIMARY KEY,
    instance_id uuid NOT NULL,
    created_at timestamptz NOT NULL,
    expires_at timestamptz,
    closed_at timestamptz,
    stage integer NOT NULL DEFAULT 1,
    abandoned boolean NOT NULL DEFAULT false,  -- its step ended with no answer; a retry reopens it
    continue_on_rejection boolean NOT NULL,
    status text NOT NULL DEFAULT 'open'
        CHECK (status IN ('open', 'approved', 'rejected', 'expired', 'cancelled')),
    owner text COLLATE "C" NOT NULL,
    node text NOT NULL,
    stages text NOT NULL,                      -- JSON: each stage's name, rule and quorum
    excluded text[] NOT NULL,
    title text NOT NULL,
    data text NOT NULL
);
CREATE INDEX approvals_instance ON durable.approvals (instance_id, id);

CREATE TABLE durable.approvers (
    instance_id uuid NOT NULL,
    request_id uuid NOT NULL,
    stage integer NOT NULL,
    pending boolean NOT NULL DEFAULT false,    -- the request is waiting for this user now
    approved boolean,
    weight numeric NOT NULL,
    owner text COLLATE "C" NOT NULL,
    user_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (instance_id, request_id, stage, user_id)
);
CREATE INDEX approvers_pending ON durable.approvers (user_id, request_id) WHERE pending;
-- Tenants often number their own users, so that one id is in every tenant.
CREATE INDEX approvers_pending_owner ON durable.approvers (owner, user_id, request_id) WHERE pending;

CREATE TABLE durable.approval_trail (
    instance_id uuid NOT NULL,
    request_id uuid NOT NULL,
    at timestamptz NOT NULL,
    number integer NOT NULL,
    stage integer NOT NULL,
    owner text COLLATE "C" NOT NULL,
    action text NOT NULL,
    user_id text,
    approvers text[] NOT NULL,
    comment text NOT NULL,
    PRIMARY KEY (instance_id, request_id, number)
);
