CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.alerts (
    id bigint NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    asset text NOT NULL COLLATE pg_catalog."C",
    "time" double precision NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.attempts (
    id bigint NOT NULL,
    run bigint NOT NULL,
    step text NOT NULL COLLATE pg_catalog."C",
    live boolean NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.cursors (
    watcher text NOT NULL COLLATE pg_catalog."C",
    entry text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL
);
CREATE TABLE public.definitions (
    name text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL
);
CREATE TABLE public.deliveries (
    destination text NOT NULL COLLATE pg_catalog."C",
    alert bigint NOT NULL
);
CREATE TABLE public.facts (
    kind text NOT NULL COLLATE pg_catalog."C",
    subject text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL
);
CREATE TABLE public.heads (
    asset text NOT NULL COLLATE pg_catalog."C",
    scheme text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL
);
CREATE TABLE public.inbox (
    id bigint NOT NULL,
    body text NOT NULL
);
CREATE SEQUENCE public.inbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.inbox_id_seq OWNED BY public.inbox.id;
CREATE TABLE public.lease (
    id bigint NOT NULL,
    epoch bigint NOT NULL,
    holder text,
    renewed double precision,
    backend integer,
    wanted double precision
);
CREATE TABLE public.ledger_state (
    id bigint NOT NULL,
    epoch bigint NOT NULL,
    revision bigint NOT NULL,
    graph_revision bigint NOT NULL
);
CREATE TABLE public.replies (
    id bigint NOT NULL,
    "time" double precision NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.requests (
    id bigint NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    live boolean NOT NULL,
    ended double precision,
    body text NOT NULL
);
CREATE TABLE public.run_counts (
    job text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    total bigint NOT NULL
);
CREATE TABLE public.runs (
    id bigint NOT NULL,
    job text NOT NULL COLLATE pg_catalog."C",
    scheme text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    ad_hoc boolean NOT NULL,
    request bigint,
    ended double precision,
    body text NOT NULL
);
CREATE TABLE public.slots (
    job text NOT NULL COLLATE pg_catalog."C",
    scheme text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    in_snapshot boolean NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.updates (
    id bigint NOT NULL,
    asset text NOT NULL COLLATE pg_catalog."C",
    scheme text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    "time" double precision NOT NULL,
    history boolean NOT NULL,
    receipt text COLLATE pg_catalog."C",
    body text NOT NULL
);
ALTER TABLE ONLY public.inbox ALTER COLUMN id SET DEFAULT nextval('public.inbox_id_seq'::regclass);
INSERT INTO public.alembic_version VALUES ('0001');
INSERT INTO public.attempts VALUES (2, 2, 'returns', false, '{"id":2,"run":2,"step":"returns","number":1,"started":1798226817.490999,"ended":1798226817.6628747,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO public.attempts VALUES (1, 1, 'sales', false, '{"id":1,"run":1,"step":"sales","number":1,"started":1798226817.490999,"ended":1798226817.7389371,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO public.attempts VALUES (3, 3, 'total', false, '{"id":3,"run":3,"step":"total","number":1,"started":1798226817.7389371,"ended":1798226817.8543308,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO public.attempts VALUES (4, 4, 'digest', false, '{"id":4,"run":4,"step":"digest","number":1,"started":1798226817.7779267,"ended":1798226817.8694503,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO public.attempts VALUES (5, 5, 'each_page', false, '{"id":5,"run":5,"step":"each_page","number":1,"started":1798226819.297315,"ended":1798226819.3786302,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO public.attempts VALUES (6, 6, 'each_file', false, '{"id":6,"run":6,"step":"each_file","number":1,"started":1798226819.3341715,"ended":1798226819.4025354,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO public.attempts VALUES (7, 7, 'returns', false, '{"id":7,"run":7,"step":"returns","number":1,"started":1798226837.7537663,"ended":1798226837.8637536,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO public.attempts VALUES (8, 8, 'returns', false, '{"id":8,"run":8,"step":"returns","number":1,"started":1798226837.8637536,"ended":1798226844.671528,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO public.attempts VALUES (9, 9, 'sales', false, '{"id":9,"run":9,"step":"sales","number":1,"started":1798226848.6539836,"ended":1798226848.7258973,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO public.attempts VALUES (10, 10, 'sales', false, '{"id":10,"run":10,"step":"sales","number":1,"started":1798226848.7258973,"ended":1798226848.7744603,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO public.attempts VALUES (11, 11, 'sales', false, '{"id":11,"run":11,"step":"sales","number":1,"started":1798226848.7744603,"ended":1798226848.7993422,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO public.attempts VALUES (12, 12, 'sales', true, '{"id":12,"run":12,"step":"sales","number":1,"started":1798226848.7993422,"lease_seconds":0.0}');
INSERT INTO public.attempts VALUES (13, 13, 'extract', false, '{"id":13,"run":13,"step":"extract","number":1,"started":1798226854.5292122,"ended":1798226854.5886571,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO public.attempts VALUES (14, 13, 'publish', true, '{"id":14,"run":13,"step":"publish","number":1,"started":1798226854.5886571,"lease_seconds":0.0}');
INSERT INTO public.cursors VALUES ('Files drop drops', 'file:/srv/sample/drop/one', '["file:/srv/sample/drop/one","4:1755000000000000000"]');
INSERT INTO public.cursors VALUES ('Files drop drops', 'started', '["started","yes"]');
INSERT INTO public.cursors VALUES ('Poll turn feed', 'value', '["value","2"]');
INSERT INTO public.cursors VALUES ('Files drop drops', 'file:/srv/sample/drop/two', '["file:/srv/sample/drop/two","4:1755000000000000000"]');
INSERT INTO public.definitions VALUES ('graph', '{"jobs":[{"name":"sales","steps":[{"name":"sales","writes":["sales"],"takes_context":true,"location":"/srv/sample/definitions.py:21"}],"partitions":{"periods":{"kind":"daily","start":1709251200.0,"end":1709942400.0,"delay_seconds":0.0}},"location":"/srv/sample/definitions.py:21"},{"name":"total","steps":[{"name":"total","reads":[{"asset":"sales","parameter":"sales"}],"writes":["total"],"location":"/srv/sample/definitions.py:28"}],"location":"/srv/sample/definitions.py:28"},{"name":"returns","steps":[{"name":"returns","writes":["returns"],"takes_context":true,"location":"/srv/sample/definitions.py:33"}],"partitions":{"periods":{"kind":"daily","start":1709251200.0,"end":1709942400.0,"delay_seconds":0.0}},"location":"/srv/sample/definitions.py:33"},{"name":"close","steps":[{"name":"extract","takes_context":true,"location":"/srv/sample/definitions.py:41"},{"name":"publish","after":["extract"],"takes_context":true,"location":"/srv/sample/definitions.py:46"}],"kind":"dag","manual":true,"location":"/srv/sample/definitions.py:39"},{"name":"each_page","steps":[{"name":"each_page","takes_context":true,"location":"/srv/sample/definitions.py:64"}],"kind":"task","condition":{"type":"updated","asset":"feed"},"per_update":true,"location":"/srv/sample/definitions.py:64"},{"name":"each_file","steps":[{"name":"each_file","takes_context":true,"location":"/srv/sample/definitions.py:69"}],"kind":"task","condition":{"type":"updated","asset":"drops"},"per_update":true,"location":"/srv/sample/definitions.py:69"},{"name":"digest","steps":[{"name":"digest","reads":[{"asset":"left"}],"takes_context":true,"location":"/srv/sample/definitions.py:75"}],"kind":"task","location":"/srv/sample/definitions.py:75"},{"name":"both","steps":[{"name":"both","takes_context":true,"location":"/srv/sample/definitions.py:80"}],"kind":"task","condition":{"type":"all","parts":[{"type":"updated","asset":"left"},{"type":"updated","asset":"right"}],"within_seconds":null},"location":"/srv/sample/definitions.py:80"}],"assets":[{"name":"sales","partitions":{"periods":{"kind":"daily","start":1709251200.0,"end":1709942400.0,"delay_seconds":0.0}},"location":"/srv/sample/definitions.py:21"},{"name":"total","location":"/srv/sample/definitions.py:28"},{"name":"returns","partitions":{"periods":{"kind":"daily","start":1709251200.0,"end":1709942400.0,"delay_seconds":0.0}},"location":"/srv/sample/definitions.py:33"},{"name":"feed","watches":[{"kind":"Poll","place":"turn"}],"location":"/srv/sample/definitions.py:59"},{"name":"drops","watches":[{"kind":"Files","place":"drop"}],"location":"/srv/sample/definitions.py:60"},{"name":"left","location":"/srv/sample/definitions.py:61"},{"name":"right","location":"/srv/sample/definitions.py:61"}]}');
INSERT INTO public.definitions VALUES ('origin', '{"kind":"file","target":"/srv/sample/definitions.py","directory":"/srv/sample"}');
INSERT INTO public.facts VALUES ('progress', 'close', '{"type":"progress","job":"close","scheme":"","since":1798226817.4636807,"shape":"manual","loaded":2}');
INSERT INTO public.facts VALUES ('progress', 'both', '{"type":"progress","job":"both","scheme":"","since":1798226817.4636807,"reads":["left","right"],"shape":"condition (left & right)","loaded":2}');
INSERT INTO public.facts VALUES ('arrivals', 'drops', '{"type":"arrivals","asset":"drops","scheme":"","count":1,"newest":11,"time":1798226833.4290364}');
INSERT INTO public.facts VALUES ('observed', 'salessales', '{"type":"observed","job":"sales","step":"sales","observation":{"unnamed_writes":["/srv/sample/done.txt"]},"run":1}');
INSERT INTO public.facts VALUES ('watcher', 'feedPoll turn feed', '{"type":"watcher","asset":"feed","watcher":"Poll turn feed","last_good":1798226833.3715074}');
INSERT INTO public.facts VALUES ('watcher', 'dropsFiles drop drops', '{"type":"watcher","asset":"drops","watcher":"Files drop drops","last_good":1798226833.371875}');
INSERT INTO public.facts VALUES ('observed', 'totaltotal', '{"type":"observed","job":"total","step":"total","observation":{"reads":["sales"]},"run":3}');
INSERT INTO public.facts VALUES ('arrivals', 'total', '{"type":"arrivals","asset":"total","scheme":"","count":1,"newest":6,"time":1798226817.8543308}');
INSERT INTO public.facts VALUES ('progress', 'total', '{"type":"progress","job":"total","scheme":"","since":1798226817.4636807,"reads":["sales"],"shape":"eager","loaded":2,"built":{"":1},"updated":1798226817.8543308,"duration":[0.11539363861083984,0.0,1]}');
INSERT INTO public.facts VALUES ('observed', 'digestdigest', '{"type":"observed","job":"digest","step":"digest","observation":{"unnamed_writes":["/srv/sample/done.txt"]},"run":4}');
INSERT INTO public.facts VALUES ('progress', 'digest', '{"type":"progress","job":"digest","scheme":"","since":1798226817.4636807,"reads":["left"],"shape":"eager","loaded":2,"built":{"":1},"updated":1798226817.8694503,"duration":[0.09152364730834961,0.0,1]}');
INSERT INTO public.facts VALUES ('observed', 'each_pageeach_page', '{"type":"observed","job":"each_page","step":"each_page","observation":{"unnamed_writes":["/srv/sample/done.txt"]},"run":5}');
INSERT INTO public.facts VALUES ('progress', 'each_pageupdate', '{"type":"progress","job":"each_page","scheme":"update","since":1798226817.4636807,"reads":["feed"],"shape":"condition feed","loaded":2,"built":{"":1},"updated":1798226819.3786302,"duration":[0.08131527900695801,0.0,1]}');
INSERT INTO public.facts VALUES ('observed', 'each_fileeach_file', '{"type":"observed","job":"each_file","step":"each_file","observation":{"unnamed_writes":["/srv/sample/done.txt"]},"run":6}');
INSERT INTO public.facts VALUES ('progress', 'each_fileupdate', '{"type":"progress","job":"each_file","scheme":"update","since":1798226817.4636807,"reads":["drops"],"shape":"condition drops","loaded":2,"built":{"":1},"updated":1798226819.4025354,"duration":[0.06836390495300293,0.0,1]}');
INSERT INTO public.facts VALUES ('pause', 'digest', '{"type":"pause","job":"digest"}');
INSERT INTO public.facts VALUES ('pause', 'each_file', '{"type":"pause","job":"each_file"}');
INSERT INTO public.facts VALUES ('pause', 'each_page', '{"type":"pause","job":"each_page"}');
INSERT INTO public.facts VALUES ('workers', '', '{"type":"workers","workers":[{"name":"local","slots":4}]}');
INSERT INTO public.facts VALUES ('arrivals', 'left', '{"type":"arrivals","asset":"left","scheme":"","count":1,"newest":9,"time":1798226832.5994725}');
INSERT INTO public.facts VALUES ('arrivals', 'feed', '{"type":"arrivals","asset":"feed","scheme":"","count":1,"newest":10,"time":1798226833.3996642}');
INSERT INTO public.facts VALUES ('arrivals', 'salesdaily:UTC', '{"type":"arrivals","asset":"sales","scheme":"daily:UTC","count":4,"newest":18,"time":1798226848.7993422}');
INSERT INTO public.facts VALUES ('observed', 'returnsreturns', '{"type":"observed","job":"returns","step":"returns","observation":{"unnamed_writes":["/srv/sample/done.txt","/srv/sample/stalled-returns-2024-03-06"]},"run":8}');
INSERT INTO public.facts VALUES ('progress', 'salesdaily:UTC', '{"type":"progress","job":"sales","scheme":"daily:UTC","since":1798226817.4636807,"partitions":{"periods":{"kind":"daily","start":1709251200.0,"end":1709942400.0,"delay_seconds":0.0}},"shape":"source","loaded":2,"due":738953,"built":{"":4},"updated":1798226848.7993422,"duration":[0.09832417964935303,0.0963276227315267,4]}');
INSERT INTO public.facts VALUES ('arrivals', 'returnsdaily:UTC', '{"type":"arrivals","asset":"returns","scheme":"daily:UTC","count":3,"newest":14,"time":1798226844.671528}');
INSERT INTO public.facts VALUES ('progress', 'returnsdaily:UTC', '{"type":"progress","job":"returns","scheme":"daily:UTC","since":1798226817.4636807,"partitions":{"periods":{"kind":"daily","start":1709251200.0,"end":1709942400.0,"delay_seconds":0.0}},"shape":"source","loaded":2,"due":738953,"built":{"":3},"updated":1798226844.671528,"duration":[2.363212505976359,2.2429105043411255,3]}');
INSERT INTO public.facts VALUES ('observed', 'closeextract', '{"type":"observed","job":"close","step":"extract","observation":{"unnamed_writes":["/srv/sample/done.txt"]},"run":13}');
INSERT INTO public.facts VALUES ('counters', '', '{"type":"counters","position":19,"run":13,"attempt":14,"request":3}');
INSERT INTO public.heads VALUES ('returns', 'daily:UTC', '2024-03-08', 3);
INSERT INTO public.heads VALUES ('sales', 'daily:UTC', '2024-03-08', 4);
INSERT INTO public.heads VALUES ('total', '', '', 6);
INSERT INTO public.heads VALUES ('left', '', '', 9);
INSERT INTO public.heads VALUES ('feed', '', '', 10);
INSERT INTO public.heads VALUES ('drops', '', '', 11);
INSERT INTO public.heads VALUES ('returns', 'daily:UTC', '2024-03-07', 13);
INSERT INTO public.heads VALUES ('returns', 'daily:UTC', '2024-03-06', 14);
INSERT INTO public.heads VALUES ('sales', 'daily:UTC', '2024-03-07', 16);
INSERT INTO public.heads VALUES ('sales', 'daily:UTC', '2024-03-06', 17);
INSERT INTO public.heads VALUES ('sales', 'daily:UTC', '2024-03-05', 18);
INSERT INTO public.inbox VALUES (8, '{"type":"updates","updates":[{"asset":"left","extra":{"n":"l3"},"receipt":"l3"}],"cursor":null}');
INSERT INTO public.lease VALUES (1, 2, '{"pid":22434,"host":"sample","command":"serve","url":"http://127.0.0.1:46809","since":1798226831.504813,"role":"scheduler","scheduling":true}', 1798226855.733963, 22551, NULL);
INSERT INTO public.ledger_state VALUES (1, 2, 27, 2);
INSERT INTO public.replies VALUES (1, 1798226817.8019476, '{"updates":[5]}');
INSERT INTO public.replies VALUES (2, 1798226824.139126, '{}');
INSERT INTO public.replies VALUES (3, 1798226832.6322975, '{"updates":[9]}');
INSERT INTO public.replies VALUES (4, 1798226837.7982485, '{"request":1}');
INSERT INTO public.replies VALUES (5, 1798226843.5461957, '{"request":1}');
INSERT INTO public.replies VALUES (6, 1798226848.6775851, '{"request":2}');
INSERT INTO public.replies VALUES (7, 1798226854.5303, '{"request":3}');
INSERT INTO public.requests VALUES (1, 'backfill', true, NULL, '{"id":1,"kind":"backfill","position":12,"created":1798226837.7537663,"cause":{"kind":"backfill","id":1},"jobs":["returns"],"last":"2024-03-08","concurrency":1,"state":"paused","total":7,"done":2}');
INSERT INTO public.requests VALUES (2, 'backfill', true, NULL, '{"id":2,"kind":"backfill","position":15,"created":1798226848.6539836,"cause":{"kind":"backfill","id":2},"jobs":["sales"],"last":"2024-03-08","concurrency":1,"total":7,"done":3}');
INSERT INTO public.requests VALUES (3, 'trigger', true, NULL, '{"id":3,"kind":"trigger","position":19,"created":1798226854.5292122,"cause":{"kind":"triggered"},"jobs":["close"],"keys":[""],"force":true,"total":1}');
INSERT INTO public.run_counts VALUES ('total', 'succeeded', 1);
INSERT INTO public.run_counts VALUES ('digest', 'succeeded', 1);
INSERT INTO public.run_counts VALUES ('each_page', 'succeeded', 1);
INSERT INTO public.run_counts VALUES ('each_file', 'succeeded', 1);
INSERT INTO public.run_counts VALUES ('returns', 'succeeded', 3);
INSERT INTO public.run_counts VALUES ('sales', 'succeeded', 4);
INSERT INTO public.runs VALUES (2, 'returns', 'daily:UTC', '2024-03-08', 'succeeded', false, NULL, 1798226817.6628747, '{"id":2,"job":"returns","scheme":"daily:UTC","key":"2024-03-08","cause":{"kind":"missing"},"run_after":1709942400.0,"created":1798226817.490999,"state":"succeeded","root":2,"woken":true,"position":2,"started":1798226817.490999,"ended":1798226817.6628747,"absorbs":1798226817.4636807,"steps":{"returns":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO public.runs VALUES (1, 'sales', 'daily:UTC', '2024-03-08', 'succeeded', false, NULL, 1798226817.7389371, '{"id":1,"job":"sales","scheme":"daily:UTC","key":"2024-03-08","cause":{"kind":"missing"},"run_after":1709942400.0,"created":1798226817.490999,"state":"succeeded","root":2,"woken":true,"position":2,"started":1798226817.490999,"ended":1798226817.7389371,"absorbs":1798226817.4636807,"steps":{"sales":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO public.runs VALUES (3, 'total', '', '', 'succeeded', false, NULL, 1798226817.8543308, '{"id":3,"job":"total","scheme":"","key":"","cause":{"kind":"missing"},"run_after":1798226817.7389371,"created":1798226817.7389371,"state":"succeeded","root":2,"woken":true,"position":4,"started":1798226817.7389371,"ended":1798226817.8543308,"absorbs":1798226817.4636807,"steps":{"total":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO public.runs VALUES (4, 'digest', '', '', 'succeeded', false, NULL, 1798226817.8694503, '{"id":4,"job":"digest","scheme":"","key":"","cause":{"kind":"missing"},"run_after":1798226817.7779267,"created":1798226817.7779267,"state":"succeeded","root":2,"woken":true,"position":5,"started":1798226817.7779267,"ended":1798226817.8694503,"absorbs":1798226817.7779267,"steps":{"digest":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO public.runs VALUES (5, 'each_page', 'update', '7', 'succeeded', false, NULL, 1798226819.3786302, '{"id":5,"job":"each_page","scheme":"update","key":"7","cause":{"kind":"updated","name":"feed","time":1798226819.297315},"run_after":1798226819.297315,"created":1798226819.297315,"state":"succeeded","root":7,"woken":true,"position":7,"started":1798226819.297315,"ended":1798226819.3786302,"absorbs":1798226819.297315,"steps":{"each_page":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO public.runs VALUES (6, 'each_file', 'update', '8', 'succeeded', false, NULL, 1798226819.4025354, '{"id":6,"job":"each_file","scheme":"update","key":"8","cause":{"kind":"updated","name":"drops","time":1798226819.3341715},"run_after":1798226819.3341715,"created":1798226819.3341715,"state":"succeeded","root":8,"woken":true,"position":8,"started":1798226819.3341715,"ended":1798226819.4025354,"absorbs":1798226819.3341715,"steps":{"each_file":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO public.runs VALUES (7, 'returns', 'daily:UTC', '2024-03-07', 'succeeded', false, 1, 1798226837.8637536, '{"id":7,"job":"returns","scheme":"daily:UTC","key":"2024-03-07","cause":{"kind":"backfill","id":1},"run_after":1798226837.7537663,"created":1798226837.7537663,"state":"succeeded","asked":true,"request":1,"root":12,"filling":true,"position":12,"started":1798226837.7537663,"ended":1798226837.8637536,"steps":{"returns":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO public.runs VALUES (8, 'returns', 'daily:UTC', '2024-03-06', 'succeeded', false, 1, 1798226844.671528, '{"id":8,"job":"returns","scheme":"daily:UTC","key":"2024-03-06","cause":{"kind":"backfill","id":1},"run_after":1798226837.8637536,"created":1798226837.8637536,"state":"succeeded","asked":true,"request":1,"root":12,"filling":true,"position":13,"started":1798226837.8637536,"ended":1798226844.671528,"steps":{"returns":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO public.runs VALUES (9, 'sales', 'daily:UTC', '2024-03-07', 'succeeded', false, 2, 1798226848.7258973, '{"id":9,"job":"sales","scheme":"daily:UTC","key":"2024-03-07","cause":{"kind":"backfill","id":2},"run_after":1798226848.6539836,"created":1798226848.6539836,"state":"succeeded","asked":true,"request":2,"root":15,"filling":true,"position":15,"started":1798226848.6539836,"ended":1798226848.7258973,"steps":{"sales":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO public.runs VALUES (10, 'sales', 'daily:UTC', '2024-03-06', 'succeeded', false, 2, 1798226848.7744603, '{"id":10,"job":"sales","scheme":"daily:UTC","key":"2024-03-06","cause":{"kind":"backfill","id":2},"run_after":1798226848.7258973,"created":1798226848.7258973,"state":"succeeded","asked":true,"request":2,"root":15,"filling":true,"position":16,"started":1798226848.7258973,"ended":1798226848.7744603,"steps":{"sales":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO public.runs VALUES (11, 'sales', 'daily:UTC', '2024-03-05', 'succeeded', false, 2, 1798226848.7993422, '{"id":11,"job":"sales","scheme":"daily:UTC","key":"2024-03-05","cause":{"kind":"backfill","id":2},"run_after":1798226848.7744603,"created":1798226848.7744603,"state":"succeeded","asked":true,"request":2,"root":15,"filling":true,"position":17,"started":1798226848.7744603,"ended":1798226848.7993422,"steps":{"sales":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO public.runs VALUES (12, 'sales', 'daily:UTC', '2024-03-04', 'running', false, 2, NULL, '{"id":12,"job":"sales","scheme":"daily:UTC","key":"2024-03-04","cause":{"kind":"backfill","id":2},"run_after":1798226848.7993422,"created":1798226848.7993422,"state":"running","asked":true,"request":2,"root":15,"filling":true,"position":18,"started":1798226848.7993422,"steps":{"sales":{"attempts":1}}}');
INSERT INTO public.runs VALUES (13, 'close', '', '', 'running', false, 3, NULL, '{"id":13,"job":"close","scheme":"","key":"","cause":{"kind":"triggered"},"run_after":1798226854.5292122,"created":1798226854.5292122,"state":"running","asked":true,"request":3,"root":19,"position":19,"started":1798226854.5292122,"steps":{"extract":{"attempts":1,"outcome":"succeeded","value":["values/0/13-6837456988869e42.pickle","pickle",5,"12e0697e935859bbe823d76d75ea550a"]},"publish":{"attempts":1}}}');
INSERT INTO public.slots VALUES ('returns', 'daily:UTC', '2024-03-08', false, '{"job":"returns","scheme":"daily:UTC","key":"2024-03-08","complete":true,"position":2,"started":1798226817.490999,"run":2,"outcome":"succeeded","tried":2,"ended":1798226817.6628747,"woken_at":1798226817.4636807,"changed_at":1798226817.4636807,"pulls":true}');
INSERT INTO public.slots VALUES ('sales', 'daily:UTC', '2024-03-08', false, '{"job":"sales","scheme":"daily:UTC","key":"2024-03-08","complete":true,"position":2,"started":1798226817.490999,"run":1,"outcome":"succeeded","tried":2,"ended":1798226817.7389371,"woken_at":1798226817.4636807,"changed_at":1798226817.4636807,"pulls":true}');
INSERT INTO public.slots VALUES ('each_page', 'update', '', true, '{"job":"each_page","scheme":"update","key":"","complete":true,"position":7,"started":1798226819.297315,"run":5,"outcome":"succeeded","ended":1798226819.3786302}');
INSERT INTO public.slots VALUES ('each_file', 'update', '', true, '{"job":"each_file","scheme":"update","key":"","complete":true,"position":8,"started":1798226819.3341715,"run":6,"outcome":"succeeded","ended":1798226819.4025354}');
INSERT INTO public.slots VALUES ('digest', '', '', true, '{"job":"digest","scheme":"","key":"","complete":true,"position":5,"started":1798226817.7779267,"run":4,"outcome":"succeeded","tried":5,"ended":1798226817.8694503,"behind":1798226832.5994725,"reason":{"kind":"updated","name":"left","time":1798226832.5994725},"woken":9,"woken_at":1798226832.5994725,"changed_at":1798226832.5994725,"pulls":true}');
INSERT INTO public.slots VALUES ('both', '', '', true, '{"job":"both","scheme":"","key":"","behind":1798226817.7779267,"reason":{"kind":"updated","name":"left","time":1798226832.5994725}}');
INSERT INTO public.slots VALUES ('each_page', 'update', '10', true, '{"job":"each_page","scheme":"update","key":"10","behind":1798226833.3996642,"reason":{"kind":"updated","name":"feed","time":1798226833.3996642},"woken":10,"woken_at":1798226833.3996642,"changed_at":1798226833.3996642,"pulls":true}');
INSERT INTO public.slots VALUES ('each_file', 'update', '11', true, '{"job":"each_file","scheme":"update","key":"11","behind":1798226833.4290364,"reason":{"kind":"updated","name":"drops","time":1798226833.4290364},"woken":11,"woken_at":1798226833.4290364,"changed_at":1798226833.4290364,"pulls":true}');
INSERT INTO public.slots VALUES ('returns', 'daily:UTC', '2024-03-07', false, '{"job":"returns","scheme":"daily:UTC","key":"2024-03-07","complete":true,"position":12,"started":1798226837.7537663,"run":7,"outcome":"succeeded","tried":12,"ended":1798226837.8637536}');
INSERT INTO public.slots VALUES ('returns', 'daily:UTC', '2024-03-06', false, '{"job":"returns","scheme":"daily:UTC","key":"2024-03-06","complete":true,"position":13,"started":1798226837.8637536,"run":8,"outcome":"succeeded","tried":13,"ended":1798226844.671528}');
INSERT INTO public.slots VALUES ('sales', 'daily:UTC', '2024-03-07', false, '{"job":"sales","scheme":"daily:UTC","key":"2024-03-07","complete":true,"position":15,"started":1798226848.6539836,"run":9,"outcome":"succeeded","tried":15,"ended":1798226848.7258973}');
INSERT INTO public.slots VALUES ('sales', 'daily:UTC', '2024-03-06', false, '{"job":"sales","scheme":"daily:UTC","key":"2024-03-06","complete":true,"position":16,"started":1798226848.7258973,"run":10,"outcome":"succeeded","tried":16,"ended":1798226848.7744603}');
INSERT INTO public.slots VALUES ('total', '', '', true, '{"job":"total","scheme":"","key":"","complete":true,"position":4,"started":1798226817.7389371,"run":3,"outcome":"succeeded","tried":4,"ended":1798226817.8543308,"behind":1798226848.7258973,"reason":{"kind":"updated","name":"sales","partition":"2024-03-05","time":1798226848.7993422},"woken":15,"woken_at":1798226848.7258973,"changed_at":1798226848.7993422}');
INSERT INTO public.slots VALUES ('sales', 'daily:UTC', '2024-03-05', false, '{"job":"sales","scheme":"daily:UTC","key":"2024-03-05","complete":true,"position":17,"started":1798226848.7744603,"run":11,"outcome":"succeeded","tried":17,"ended":1798226848.7993422}');
INSERT INTO public.updates VALUES (3, 'returns', 'daily:UTC', '2024-03-08', 1798226817.6628747, false, NULL, '{"id":3,"asset":"returns","scheme":"daily:UTC","key":"2024-03-08","time":1798226817.6628747,"run":2}');
INSERT INTO public.updates VALUES (4, 'sales', 'daily:UTC', '2024-03-08', 1798226817.7389371, false, NULL, '{"id":4,"asset":"sales","scheme":"daily:UTC","key":"2024-03-08","time":1798226817.7389371,"run":1,"value":["values/0/1-4bf9064efa262ac0.pickle","pickle",5,"b5df5fc560e5890ec9b2b0e595382376"]}');
INSERT INTO public.updates VALUES (5, 'left', '', '', 1798226817.7779267, false, 'l1', '{"id":5,"asset":"left","scheme":"","key":"","time":1798226817.7779267,"extra":{"n":"l1"},"receipt":"l1"}');
INSERT INTO public.updates VALUES (6, 'total', '', '', 1798226817.8543308, false, NULL, '{"id":6,"asset":"total","scheme":"","key":"","time":1798226817.8543308,"run":3,"value":["values/0/3-73cc122c8bec5a7e.pickle","pickle",5,"b5df5fc560e5890ec9b2b0e595382376"]}');
INSERT INTO public.updates VALUES (7, 'feed', '', '', 1798226819.297315, false, NULL, '{"id":7,"asset":"feed","scheme":"","key":"","time":1798226819.297315,"extra":{"n":"one"}}');
INSERT INTO public.updates VALUES (8, 'drops', '', '', 1798226819.3341715, false, NULL, '{"id":8,"asset":"drops","scheme":"","key":"","time":1798226819.3341715,"uri":"/srv/sample/drop/one","extra":{"size":4,"change":"new"}}');
INSERT INTO public.updates VALUES (9, 'left', '', '', 1798226832.5994725, false, 'l2', '{"id":9,"asset":"left","scheme":"","key":"","time":1798226832.5994725,"extra":{"n":"l2"},"receipt":"l2"}');
INSERT INTO public.updates VALUES (10, 'feed', '', '', 1798226833.3996642, false, NULL, '{"id":10,"asset":"feed","scheme":"","key":"","time":1798226833.3996642,"extra":{"n":"two"}}');
INSERT INTO public.updates VALUES (11, 'drops', '', '', 1798226833.4290364, false, NULL, '{"id":11,"asset":"drops","scheme":"","key":"","time":1798226833.4290364,"uri":"/srv/sample/drop/two","extra":{"size":4,"change":"new"}}');
INSERT INTO public.updates VALUES (13, 'returns', 'daily:UTC', '2024-03-07', 1798226837.8637536, false, NULL, '{"id":13,"asset":"returns","scheme":"daily:UTC","key":"2024-03-07","time":1798226837.8637536,"run":7}');
INSERT INTO public.updates VALUES (14, 'returns', 'daily:UTC', '2024-03-06', 1798226844.671528, false, NULL, '{"id":14,"asset":"returns","scheme":"daily:UTC","key":"2024-03-06","time":1798226844.671528,"run":8}');
INSERT INTO public.updates VALUES (16, 'sales', 'daily:UTC', '2024-03-07', 1798226848.7258973, false, NULL, '{"id":16,"asset":"sales","scheme":"daily:UTC","key":"2024-03-07","time":1798226848.7258973,"run":9,"value":["values/0/9-80ced0b7434d0ce0.pickle","pickle",5,"88c41c8c31a3c25f1e6a855615be67a4"]}');
INSERT INTO public.updates VALUES (17, 'sales', 'daily:UTC', '2024-03-06', 1798226848.7744603, false, NULL, '{"id":17,"asset":"sales","scheme":"daily:UTC","key":"2024-03-06","time":1798226848.7744603,"run":10,"value":["values/0/10-744d5961cf3422cd.pickle","pickle",5,"31068125b3d6543518fbb7ce7878b1db"]}');
INSERT INTO public.updates VALUES (18, 'sales', 'daily:UTC', '2024-03-05', 1798226848.7993422, false, NULL, '{"id":18,"asset":"sales","scheme":"daily:UTC","key":"2024-03-05","time":1798226848.7993422,"run":11,"value":["values/0/11-749d6ea713a8cab5.pickle","pickle",5,"d72b32613889b516a1e0c27d6522d91a"]}');
SELECT pg_catalog.setval('public.inbox_id_seq', 8, true);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkey PRIMARY KEY (version_num);
ALTER TABLE ONLY public.alerts
    ADD CONSTRAINT alerts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.attempts
    ADD CONSTRAINT attempts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.cursors
    ADD CONSTRAINT cursors_pkey PRIMARY KEY (watcher, entry);
ALTER TABLE ONLY public.definitions
    ADD CONSTRAINT definitions_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (destination);
ALTER TABLE ONLY public.facts
    ADD CONSTRAINT facts_pkey PRIMARY KEY (kind, subject);
ALTER TABLE ONLY public.heads
    ADD CONSTRAINT heads_pkey PRIMARY KEY (asset, scheme, key);
ALTER TABLE ONLY public.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.lease
    ADD CONSTRAINT lease_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ledger_state
    ADD CONSTRAINT ledger_state_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.replies
    ADD CONSTRAINT replies_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.requests
    ADD CONSTRAINT requests_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.run_counts
    ADD CONSTRAINT run_counts_pkey PRIMARY KEY (job, state);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.slots
    ADD CONSTRAINT slots_pkey PRIMARY KEY (job, scheme, key);
ALTER TABLE ONLY public.updates
    ADD CONSTRAINT updates_pkey PRIMARY KEY (id);
CREATE INDEX alerts_by_kind ON public.alerts USING btree (kind, id);
CREATE INDEX alerts_of_asset ON public.alerts USING btree (asset, id);
CREATE INDEX attempts_of_run ON public.attempts USING btree (run);
CREATE INDEX heads_in_snapshot ON public.heads USING btree ("position") WHERE (key = ''::text);
CREATE INDEX live_requests ON public.requests USING btree (id) WHERE live;
CREATE UNIQUE INDEX one_live_attempt_per_step ON public.attempts USING btree (run, step) WHERE live;
CREATE UNIQUE INDEX one_live_run_per_slot ON public.runs USING btree (job, scheme, key) WHERE ((state = ANY (ARRAY['queued'::text, 'running'::text])) AND (NOT ad_hoc));
CREATE UNIQUE INDEX one_update_per_receipt ON public.updates USING btree (asset, receipt) WHERE (receipt IS NOT NULL);
CREATE INDEX replies_by_time ON public.replies USING btree ("time");
CREATE INDEX requests_by_kind ON public.requests USING btree (kind, id);
CREATE INDEX runs_by_state ON public.runs USING btree (state, id);
CREATE INDEX runs_of_job ON public.runs USING btree (job, state, id);
CREATE INDEX runs_of_partition ON public.runs USING btree (key, job, id);
CREATE INDEX runs_of_request ON public.runs USING btree (request, state, id) WHERE (request IS NOT NULL);
CREATE INDEX slots_in_snapshot ON public.slots USING btree (job) WHERE in_snapshot;
CREATE INDEX updates_of_asset ON public.updates USING btree (asset, id);
CREATE INDEX updates_of_partition ON public.updates USING btree (asset, key, id);
