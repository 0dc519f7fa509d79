BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE alerts (
	id INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	asset TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE attempts (
	id INTEGER NOT NULL, 
	run BIGINT NOT NULL, 
	step TEXT NOT NULL, 
	live BOOLEAN NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "attempts" VALUES(1,1,'sales',0,'{"id":1,"run":1,"step":"sales","number":1,"started":1798226773.3530037,"ended":1798226773.5743961,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO "attempts" VALUES(2,2,'returns',0,'{"id":2,"run":2,"step":"returns","number":1,"started":1798226773.3530037,"ended":1798226773.5326073,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO "attempts" VALUES(3,3,'total',0,'{"id":3,"run":3,"step":"total","number":1,"started":1798226773.5743961,"ended":1798226773.6673596,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO "attempts" VALUES(4,4,'digest',0,'{"id":4,"run":4,"step":"digest","number":1,"started":1798226774.0122058,"ended":1798226774.0533996,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO "attempts" VALUES(5,5,'each_page',0,'{"id":5,"run":5,"step":"each_page","number":1,"started":1798226774.4855618,"ended":1798226774.5280714,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO "attempts" VALUES(6,6,'each_file',0,'{"id":6,"run":6,"step":"each_file","number":1,"started":1798226774.5097644,"ended":1798226774.5446265,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO "attempts" VALUES(7,7,'returns',0,'{"id":7,"run":7,"step":"returns","number":1,"started":1798226787.14795,"ended":1798226787.185264,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO "attempts" VALUES(8,8,'returns',0,'{"id":8,"run":8,"step":"returns","number":1,"started":1798226787.185264,"ended":1798226791.116111,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO "attempts" VALUES(9,9,'sales',0,'{"id":9,"run":9,"step":"sales","number":1,"started":1798226793.8843791,"ended":1798226793.9063907,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO "attempts" VALUES(10,10,'sales',0,'{"id":10,"run":10,"step":"sales","number":1,"started":1798226793.9063907,"ended":1798226793.947197,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO "attempts" VALUES(11,11,'sales',0,'{"id":11,"run":11,"step":"sales","number":1,"started":1798226793.947197,"ended":1798226793.9722784,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO "attempts" VALUES(12,12,'sales',1,'{"id":12,"run":12,"step":"sales","number":1,"started":1798226793.9722784,"lease_seconds":0.0}');
INSERT INTO "attempts" VALUES(13,13,'extract',0,'{"id":13,"run":13,"step":"extract","number":1,"started":1798226797.3815074,"ended":1798226797.411982,"outcome":"succeeded","worker":"local","lease_seconds":0.0}');
INSERT INTO "attempts" VALUES(14,13,'publish',1,'{"id":14,"run":13,"step":"publish","number":1,"started":1798226797.411982,"lease_seconds":0.0}');
CREATE TABLE cursors (
	watcher TEXT NOT NULL, 
	entry TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (watcher, entry)
);
INSERT INTO "cursors" VALUES('Poll turn feed','value','["value","2"]');
INSERT INTO "cursors" VALUES('Files drop drops','file:/srv/sample/drop/one','["file:/srv/sample/drop/one","4:1755000000000000000"]');
INSERT INTO "cursors" VALUES('Files drop drops','started','["started","yes"]');
INSERT INTO "cursors" VALUES('Files drop drops','file:/srv/sample/drop/two','["file:/srv/sample/drop/two","4:1755000000000000000"]');
CREATE TABLE definitions (
	name TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "definitions" VALUES('graph','{"jobs":[{"name":"sales","steps":[{"name":"sales","writes":["sales"],"takes_context":true,"location":"/srv/sample/definitions.py:21"}],"partitions":{"periods":{"kind":"daily","start":1709251200.0,"end":1709942400.0,"delay_seconds":0.0}},"location":"/srv/sample/definitions.py:21"},{"name":"total","steps":[{"name":"total","reads":[{"asset":"sales","parameter":"sales"}],"writes":["total"],"location":"/srv/sample/definitions.py:28"}],"location":"/srv/sample/definitions.py:28"},{"name":"returns","steps":[{"name":"returns","writes":["returns"],"takes_context":true,"location":"/srv/sample/definitions.py:33"}],"partitions":{"periods":{"kind":"daily","start":1709251200.0,"end":1709942400.0,"delay_seconds":0.0}},"location":"/srv/sample/definitions.py:33"},{"name":"close","steps":[{"name":"extract","takes_context":true,"location":"/srv/sample/definitions.py:41"},{"name":"publish","after":["extract"],"takes_context":true,"location":"/srv/sample/definitions.py:46"}],"kind":"dag","manual":true,"location":"/srv/sample/definitions.py:39"},{"name":"each_page","steps":[{"name":"each_page","takes_context":true,"location":"/srv/sample/definitions.py:64"}],"kind":"task","condition":{"type":"updated","asset":"feed"},"per_update":true,"location":"/srv/sample/definitions.py:64"},{"name":"each_file","steps":[{"name":"each_file","takes_context":true,"location":"/srv/sample/definitions.py:69"}],"kind":"task","condition":{"type":"updated","asset":"drops"},"per_update":true,"location":"/srv/sample/definitions.py:69"},{"name":"digest","steps":[{"name":"digest","reads":[{"asset":"left"}],"takes_context":true,"location":"/srv/sample/definitions.py:75"}],"kind":"task","location":"/srv/sample/definitions.py:75"},{"name":"both","steps":[{"name":"both","takes_context":true,"location":"/srv/sample/definitions.py:80"}],"kind":"task","condition":{"type":"all","parts":[{"type":"updated","asset":"left"},{"type":"updated","asset":"right"}],"within_seconds":null},"location":"/srv/sample/definitions.py:80"}],"assets":[{"name":"sales","partitions":{"periods":{"kind":"daily","start":1709251200.0,"end":1709942400.0,"delay_seconds":0.0}},"location":"/srv/sample/definitions.py:21"},{"name":"total","location":"/srv/sample/definitions.py:28"},{"name":"returns","partitions":{"periods":{"kind":"daily","start":1709251200.0,"end":1709942400.0,"delay_seconds":0.0}},"location":"/srv/sample/definitions.py:33"},{"name":"feed","watches":[{"kind":"Poll","place":"turn"}],"location":"/srv/sample/definitions.py:59"},{"name":"drops","watches":[{"kind":"Files","place":"drop"}],"location":"/srv/sample/definitions.py:60"},{"name":"left","location":"/srv/sample/definitions.py:61"},{"name":"right","location":"/srv/sample/definitions.py:61"}]}');
INSERT INTO "definitions" VALUES('origin','{"kind":"file","target":"/srv/sample/definitions.py","directory":"/srv/sample"}');
CREATE TABLE deliveries (
	destination TEXT NOT NULL, 
	alert BIGINT NOT NULL, 
	PRIMARY KEY (destination)
);
CREATE TABLE facts (
	kind TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (kind, subject)
);
INSERT INTO "facts" VALUES('progress','salesdaily:UTC','{"type":"progress","job":"sales","scheme":"daily:UTC","since":1798226773.3091233,"partitions":{"periods":{"kind":"daily","start":1709251200.0,"end":1709942400.0,"delay_seconds":0.0}},"shape":"source","loaded":2,"due":738953,"built":{"":4},"updated":1798226793.9722784,"duration":[0.07732290029525757,0.08748296896616618,4]}');
INSERT INTO "facts" VALUES('progress','returnsdaily:UTC','{"type":"progress","job":"returns","scheme":"daily:UTC","since":1798226773.3091233,"partitions":{"periods":{"kind":"daily","start":1709251200.0,"end":1709942400.0,"delay_seconds":0.0}},"shape":"source","loaded":2,"due":738953,"built":{"":3},"updated":1798226791.116111,"duration":[1.382588227589925,1.3215591510136921,3]}');
INSERT INTO "facts" VALUES('progress','close','{"type":"progress","job":"close","scheme":"","since":1798226773.3091233,"shape":"manual","loaded":2}');
INSERT INTO "facts" VALUES('progress','each_pageupdate','{"type":"progress","job":"each_page","scheme":"update","since":1798226773.3091233,"reads":["feed"],"shape":"condition feed","loaded":2,"built":{"":1},"updated":1798226774.5280714,"duration":[0.04250955581665039,0.0,1]}');
INSERT INTO "facts" VALUES('progress','each_fileupdate','{"type":"progress","job":"each_file","scheme":"update","since":1798226773.3091233,"reads":["drops"],"shape":"condition drops","loaded":2,"built":{"":1},"updated":1798226774.5446265,"duration":[0.03486204147338867,0.0,1]}');
INSERT INTO "facts" VALUES('progress','digest','{"type":"progress","job":"digest","scheme":"","since":1798226773.3091233,"reads":["left"],"shape":"eager","loaded":2,"built":{"":1},"updated":1798226774.0533996,"duration":[0.04119372367858887,0.0,1]}');
INSERT INTO "facts" VALUES('progress','both','{"type":"progress","job":"both","scheme":"","since":1798226773.3091233,"reads":["left","right"],"shape":"condition (left & right)","loaded":2}');
INSERT INTO "facts" VALUES('progress','total','{"type":"progress","job":"total","scheme":"","since":1798226773.3091233,"reads":["sales"],"shape":"eager","loaded":2,"built":{"":1},"updated":1798226773.6673596,"duration":[0.09296345710754395,0.0,1]}');
INSERT INTO "facts" VALUES('counters','','{"type":"counters","position":19,"run":13,"attempt":14,"request":3}');
INSERT INTO "facts" VALUES('workers','','{"type":"workers","workers":[{"name":"local","slots":4}]}');
INSERT INTO "facts" VALUES('observed','returnsreturns','{"type":"observed","job":"returns","step":"returns","observation":{"unnamed_writes":["/srv/sample/done.txt","/srv/sample/stalled-returns-2024-03-06"]},"run":8}');
INSERT INTO "facts" VALUES('arrivals','returnsdaily:UTC','{"type":"arrivals","asset":"returns","scheme":"daily:UTC","count":3,"newest":14,"time":1798226791.116111}');
INSERT INTO "facts" VALUES('observed','salessales','{"type":"observed","job":"sales","step":"sales","observation":{"unnamed_writes":["/srv/sample/done.txt"]},"run":1}');
INSERT INTO "facts" VALUES('arrivals','salesdaily:UTC','{"type":"arrivals","asset":"sales","scheme":"daily:UTC","count":4,"newest":18,"time":1798226793.9722784}');
INSERT INTO "facts" VALUES('observed','totaltotal','{"type":"observed","job":"total","step":"total","observation":{"reads":["sales"]},"run":3}');
INSERT INTO "facts" VALUES('arrivals','total','{"type":"arrivals","asset":"total","scheme":"","count":1,"newest":5,"time":1798226773.6673596}');
INSERT INTO "facts" VALUES('arrivals','left','{"type":"arrivals","asset":"left","scheme":"","count":1,"newest":9,"time":1798226783.9133816}');
INSERT INTO "facts" VALUES('observed','digestdigest','{"type":"observed","job":"digest","step":"digest","observation":{"unnamed_writes":["/srv/sample/done.txt"]},"run":4}');
INSERT INTO "facts" VALUES('arrivals','feed','{"type":"arrivals","asset":"feed","scheme":"","count":1,"newest":10,"time":1798226784.7631617}');
INSERT INTO "facts" VALUES('arrivals','drops','{"type":"arrivals","asset":"drops","scheme":"","count":1,"newest":11,"time":1798226784.7631617}');
INSERT INTO "facts" VALUES('observed','each_pageeach_page','{"type":"observed","job":"each_page","step":"each_page","observation":{"unnamed_writes":["/srv/sample/done.txt"]},"run":5}');
INSERT INTO "facts" VALUES('watcher','feedPoll turn feed','{"type":"watcher","asset":"feed","watcher":"Poll turn feed","last_good":1798226784.7357054}');
INSERT INTO "facts" VALUES('observed','each_fileeach_file','{"type":"observed","job":"each_file","step":"each_file","observation":{"unnamed_writes":["/srv/sample/done.txt"]},"run":6}');
INSERT INTO "facts" VALUES('watcher','dropsFiles drop drops','{"type":"watcher","asset":"drops","watcher":"Files drop drops","last_good":1798226784.735981}');
INSERT INTO "facts" VALUES('pause','digest','{"type":"pause","job":"digest"}');
INSERT INTO "facts" VALUES('pause','each_file','{"type":"pause","job":"each_file"}');
INSERT INTO "facts" VALUES('pause','each_page','{"type":"pause","job":"each_page"}');
INSERT INTO "facts" VALUES('observed','closeextract','{"type":"observed","job":"close","step":"extract","observation":{"unnamed_writes":["/srv/sample/done.txt"]},"run":13}');
CREATE TABLE heads (
	asset TEXT NOT NULL, 
	scheme TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	position BIGINT NOT NULL, 
	PRIMARY KEY (asset, scheme, "key")
)
 WITHOUT ROWID

;
INSERT INTO "heads" VALUES('drops','','',11);
INSERT INTO "heads" VALUES('feed','','',10);
INSERT INTO "heads" VALUES('left','','',9);
INSERT INTO "heads" VALUES('returns','daily:UTC','2024-03-06',14);
INSERT INTO "heads" VALUES('returns','daily:UTC','2024-03-07',13);
INSERT INTO "heads" VALUES('returns','daily:UTC','2024-03-08',3);
INSERT INTO "heads" VALUES('sales','daily:UTC','2024-03-05',18);
INSERT INTO "heads" VALUES('sales','daily:UTC','2024-03-06',17);
INSERT INTO "heads" VALUES('sales','daily:UTC','2024-03-07',16);
INSERT INTO "heads" VALUES('sales','daily:UTC','2024-03-08',4);
INSERT INTO "heads" VALUES('total','','',5);
CREATE TABLE inbox (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	body TEXT NOT NULL
);
INSERT INTO "inbox" VALUES(8,'{"type":"updates","updates":[{"asset":"left","extra":{"n":"l3"},"receipt":"l3"}],"cursor":null}');
CREATE TABLE lease (
	id INTEGER NOT NULL, 
	epoch BIGINT NOT NULL, 
	holder TEXT, 
	renewed DOUBLE, 
	backend INTEGER, 
	wanted DOUBLE, 
	PRIMARY KEY (id)
);
INSERT INTO "lease" VALUES(1,2,'{"pid":21561,"host":"sample","command":"serve","url":"http://127.0.0.1:42767","since":1798226783.1622555,"role":"scheduler","scheduling":true}',NULL,NULL,NULL);
CREATE TABLE ledger_state (
	id INTEGER NOT NULL, 
	epoch BIGINT NOT NULL, 
	revision BIGINT NOT NULL, 
	graph_revision BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "ledger_state" VALUES(1,2,26,2);
CREATE TABLE replies (
	id INTEGER NOT NULL, 
	time DOUBLE NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "replies" VALUES(1,1798226774.01773,'{"updates":[6]}');
INSERT INTO "replies" VALUES(2,1.7982267778580772877e+09,'{}');
INSERT INTO "replies" VALUES(3,1.79822678393260574347e+09,'{"updates":[9]}');
INSERT INTO "replies" VALUES(4,1.79822678715045881272e+09,'{"request":1}');
INSERT INTO "replies" VALUES(5,1.79822679020374011989e+09,'{"request":1}');
INSERT INTO "replies" VALUES(6,1.79822679388617753977e+09,'{"request":2}');
INSERT INTO "replies" VALUES(7,1.79822679738210988048e+09,'{"request":3}');
CREATE TABLE requests (
	id INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	live BOOLEAN NOT NULL, 
	ended DOUBLE, 
	body TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "requests" VALUES(1,'backfill',1,NULL,'{"id":1,"kind":"backfill","position":12,"created":1798226787.14795,"cause":{"kind":"backfill","id":1},"jobs":["returns"],"last":"2024-03-08","concurrency":1,"state":"paused","total":7,"done":2}');
INSERT INTO "requests" VALUES(2,'backfill',1,NULL,'{"id":2,"kind":"backfill","position":15,"created":1798226793.8843791,"cause":{"kind":"backfill","id":2},"jobs":["sales"],"last":"2024-03-08","concurrency":1,"total":7,"done":3}');
INSERT INTO "requests" VALUES(3,'trigger',1,NULL,'{"id":3,"kind":"trigger","position":19,"created":1798226797.3815074,"cause":{"kind":"triggered"},"jobs":["close"],"keys":[""],"force":true,"total":1}');
CREATE TABLE run_counts (
	job TEXT NOT NULL, 
	state TEXT NOT NULL, 
	total BIGINT NOT NULL, 
	PRIMARY KEY (job, state)
)
 WITHOUT ROWID

;
INSERT INTO "run_counts" VALUES('digest','succeeded',1);
INSERT INTO "run_counts" VALUES('each_file','succeeded',1);
INSERT INTO "run_counts" VALUES('each_page','succeeded',1);
INSERT INTO "run_counts" VALUES('returns','succeeded',3);
INSERT INTO "run_counts" VALUES('sales','succeeded',4);
INSERT INTO "run_counts" VALUES('total','succeeded',1);
CREATE TABLE runs (
	id INTEGER NOT NULL, 
	job TEXT NOT NULL, 
	scheme TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	state TEXT NOT NULL, 
	ad_hoc BOOLEAN NOT NULL, 
	request BIGINT, 
	ended DOUBLE, 
	body TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "runs" VALUES(1,'sales','daily:UTC','2024-03-08','succeeded',0,NULL,1.79822677357439613342e+09,'{"id":1,"job":"sales","scheme":"daily:UTC","key":"2024-03-08","cause":{"kind":"missing"},"run_after":1709942400.0,"created":1798226773.3530037,"state":"succeeded","root":2,"woken":true,"position":2,"started":1798226773.3530037,"ended":1798226773.5743961,"absorbs":1798226773.3091233,"steps":{"sales":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO "runs" VALUES(2,'returns','daily:UTC','2024-03-08','succeeded',0,NULL,1.79822677353260731696e+09,'{"id":2,"job":"returns","scheme":"daily:UTC","key":"2024-03-08","cause":{"kind":"missing"},"run_after":1709942400.0,"created":1798226773.3530037,"state":"succeeded","root":2,"woken":true,"position":2,"started":1798226773.3530037,"ended":1798226773.5326073,"absorbs":1798226773.3091233,"steps":{"returns":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO "runs" VALUES(3,'total','','','succeeded',0,NULL,1.79822677366735959054e+09,'{"id":3,"job":"total","scheme":"","key":"","cause":{"kind":"missing"},"run_after":1798226773.5743961,"created":1798226773.5743961,"state":"succeeded","root":2,"woken":true,"position":4,"started":1798226773.5743961,"ended":1798226773.6673596,"absorbs":1798226773.3091233,"steps":{"total":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO "runs" VALUES(4,'digest','','','succeeded',0,NULL,1.79822677405339956279e+09,'{"id":4,"job":"digest","scheme":"","key":"","cause":{"kind":"missing"},"run_after":1798226774.0122058,"created":1798226774.0122058,"state":"succeeded","root":2,"woken":true,"position":6,"started":1798226774.0122058,"ended":1798226774.0533996,"absorbs":1798226774.0122058,"steps":{"digest":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO "runs" VALUES(5,'each_page','update','7','succeeded',0,NULL,1.79822677452807140347e+09,'{"id":5,"job":"each_page","scheme":"update","key":"7","cause":{"kind":"updated","name":"feed","time":1798226774.4855618},"run_after":1798226774.4855618,"created":1798226774.4855618,"state":"succeeded","root":7,"woken":true,"position":7,"started":1798226774.4855618,"ended":1798226774.5280714,"absorbs":1798226774.4855618,"steps":{"each_page":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO "runs" VALUES(6,'each_file','update','8','succeeded',0,NULL,1.79822677454462647437e+09,'{"id":6,"job":"each_file","scheme":"update","key":"8","cause":{"kind":"updated","name":"drops","time":1798226774.5097644},"run_after":1798226774.5097644,"created":1798226774.5097644,"state":"succeeded","root":8,"woken":true,"position":8,"started":1798226774.5097644,"ended":1798226774.5446265,"absorbs":1798226774.5097644,"steps":{"each_file":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO "runs" VALUES(7,'returns','daily:UTC','2024-03-07','succeeded',0,1,1.7982267871852641106e+09,'{"id":7,"job":"returns","scheme":"daily:UTC","key":"2024-03-07","cause":{"kind":"backfill","id":1},"run_after":1798226787.14795,"created":1798226787.14795,"state":"succeeded","asked":true,"request":1,"root":12,"filling":true,"position":12,"started":1798226787.14795,"ended":1798226787.185264,"steps":{"returns":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO "runs" VALUES(8,'returns','daily:UTC','2024-03-06','succeeded',0,1,1.79822679111611104015e+09,'{"id":8,"job":"returns","scheme":"daily:UTC","key":"2024-03-06","cause":{"kind":"backfill","id":1},"run_after":1798226787.185264,"created":1798226787.185264,"state":"succeeded","asked":true,"request":1,"root":12,"filling":true,"position":13,"started":1798226787.185264,"ended":1798226791.116111,"steps":{"returns":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO "runs" VALUES(9,'sales','daily:UTC','2024-03-07','succeeded',0,2,1.79822679390639066695e+09,'{"id":9,"job":"sales","scheme":"daily:UTC","key":"2024-03-07","cause":{"kind":"backfill","id":2},"run_after":1798226793.8843791,"created":1798226793.8843791,"state":"succeeded","asked":true,"request":2,"root":15,"filling":true,"position":15,"started":1798226793.8843791,"ended":1798226793.9063907,"steps":{"sales":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO "runs" VALUES(10,'sales','daily:UTC','2024-03-06','succeeded',0,2,1.79822679394719696041e+09,'{"id":10,"job":"sales","scheme":"daily:UTC","key":"2024-03-06","cause":{"kind":"backfill","id":2},"run_after":1798226793.9063907,"created":1798226793.9063907,"state":"succeeded","asked":true,"request":2,"root":15,"filling":true,"position":16,"started":1798226793.9063907,"ended":1798226793.947197,"steps":{"sales":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO "runs" VALUES(11,'sales','daily:UTC','2024-03-05','succeeded',0,2,1.79822679397227835657e+09,'{"id":11,"job":"sales","scheme":"daily:UTC","key":"2024-03-05","cause":{"kind":"backfill","id":2},"run_after":1798226793.947197,"created":1798226793.947197,"state":"succeeded","asked":true,"request":2,"root":15,"filling":true,"position":17,"started":1798226793.947197,"ended":1798226793.9722784,"steps":{"sales":{"attempts":1,"outcome":"succeeded"}}}');
INSERT INTO "runs" VALUES(12,'sales','daily:UTC','2024-03-04','running',0,2,NULL,'{"id":12,"job":"sales","scheme":"daily:UTC","key":"2024-03-04","cause":{"kind":"backfill","id":2},"run_after":1798226793.9722784,"created":1798226793.9722784,"state":"running","asked":true,"request":2,"root":15,"filling":true,"position":18,"started":1798226793.9722784,"steps":{"sales":{"attempts":1}}}');
INSERT INTO "runs" VALUES(13,'close','','','running',0,3,NULL,'{"id":13,"job":"close","scheme":"","key":"","cause":{"kind":"triggered"},"run_after":1798226797.3815074,"created":1798226797.3815074,"state":"running","asked":true,"request":3,"root":19,"position":19,"started":1798226797.3815074,"steps":{"extract":{"attempts":1,"outcome":"succeeded","value":["values/0/13-c46519d4f1883988.pickle","pickle",5,"12e0697e935859bbe823d76d75ea550a"]},"publish":{"attempts":1}}}');
CREATE TABLE slots (
	job TEXT NOT NULL, 
	scheme TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	in_snapshot BOOLEAN NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (job, scheme, "key")
)
 WITHOUT ROWID

;
INSERT INTO "slots" VALUES('both','','',1,'{"job":"both","scheme":"","key":"","behind":1798226774.0122058,"reason":{"kind":"updated","name":"left","time":1798226783.9133816}}');
INSERT INTO "slots" VALUES('digest','','',1,'{"job":"digest","scheme":"","key":"","complete":true,"position":6,"started":1798226774.0122058,"run":4,"outcome":"succeeded","tried":6,"ended":1798226774.0533996,"behind":1798226783.9133816,"reason":{"kind":"updated","name":"left","time":1798226783.9133816},"woken":9,"woken_at":1798226783.9133816,"changed_at":1798226783.9133816,"pulls":true}');
INSERT INTO "slots" VALUES('each_file','update','',1,'{"job":"each_file","scheme":"update","key":"","complete":true,"position":8,"started":1798226774.5097644,"run":6,"outcome":"succeeded","ended":1798226774.5446265}');
INSERT INTO "slots" VALUES('each_file','update','11',1,'{"job":"each_file","scheme":"update","key":"11","behind":1798226784.7631617,"reason":{"kind":"updated","name":"drops","time":1798226784.7631617},"woken":11,"woken_at":1798226784.7631617,"changed_at":1798226784.7631617,"pulls":true}');
INSERT INTO "slots" VALUES('each_page','update','',1,'{"job":"each_page","scheme":"update","key":"","complete":true,"position":7,"started":1798226774.4855618,"run":5,"outcome":"succeeded","ended":1798226774.5280714}');
INSERT INTO "slots" VALUES('each_page','update','10',1,'{"job":"each_page","scheme":"update","key":"10","behind":1798226784.7631617,"reason":{"kind":"updated","name":"feed","time":1798226784.7631617},"woken":10,"woken_at":1798226784.7631617,"changed_at":1798226784.7631617,"pulls":true}');
INSERT INTO "slots" VALUES('returns','daily:UTC','2024-03-06',0,'{"job":"returns","scheme":"daily:UTC","key":"2024-03-06","complete":true,"position":13,"started":1798226787.185264,"run":8,"outcome":"succeeded","tried":13,"ended":1798226791.116111}');
INSERT INTO "slots" VALUES('returns','daily:UTC','2024-03-07',0,'{"job":"returns","scheme":"daily:UTC","key":"2024-03-07","complete":true,"position":12,"started":1798226787.14795,"run":7,"outcome":"succeeded","tried":12,"ended":1798226787.185264}');
INSERT INTO "slots" VALUES('returns','daily:UTC','2024-03-08',0,'{"job":"returns","scheme":"daily:UTC","key":"2024-03-08","complete":true,"position":2,"started":1798226773.3530037,"run":2,"outcome":"succeeded","tried":2,"ended":1798226773.5326073,"woken_at":1798226773.3091233,"changed_at":1798226773.3091233,"pulls":true}');
INSERT INTO "slots" VALUES('sales','daily:UTC','2024-03-05',0,'{"job":"sales","scheme":"daily:UTC","key":"2024-03-05","complete":true,"position":17,"started":1798226793.947197,"run":11,"outcome":"succeeded","tried":17,"ended":1798226793.9722784}');
INSERT INTO "slots" VALUES('sales','daily:UTC','2024-03-06',0,'{"job":"sales","scheme":"daily:UTC","key":"2024-03-06","complete":true,"position":16,"started":1798226793.9063907,"run":10,"outcome":"succeeded","tried":16,"ended":1798226793.947197}');
INSERT INTO "slots" VALUES('sales','daily:UTC','2024-03-07',0,'{"job":"sales","scheme":"daily:UTC","key":"2024-03-07","complete":true,"position":15,"started":1798226793.8843791,"run":9,"outcome":"succeeded","tried":15,"ended":1798226793.9063907}');
INSERT INTO "slots" VALUES('sales','daily:UTC','2024-03-08',0,'{"job":"sales","scheme":"daily:UTC","key":"2024-03-08","complete":true,"position":2,"started":1798226773.3530037,"run":1,"outcome":"succeeded","tried":2,"ended":1798226773.5743961,"woken_at":1798226773.3091233,"changed_at":1798226773.3091233,"pulls":true}');
INSERT INTO "slots" VALUES('total','','',1,'{"job":"total","scheme":"","key":"","complete":true,"position":4,"started":1798226773.5743961,"run":3,"outcome":"succeeded","tried":4,"ended":1798226773.6673596,"behind":1798226793.9063907,"reason":{"kind":"updated","name":"sales","partition":"2024-03-05","time":1798226793.9722784},"woken":15,"woken_at":1798226793.9063907,"changed_at":1798226793.9722784}');
CREATE TABLE updates (
	id INTEGER NOT NULL, 
	asset TEXT NOT NULL, 
	scheme TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	history BOOLEAN NOT NULL, 
	receipt TEXT, 
	body TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "updates" VALUES(3,'returns','daily:UTC','2024-03-08',1.79822677353260731696e+09,0,NULL,'{"id":3,"asset":"returns","scheme":"daily:UTC","key":"2024-03-08","time":1798226773.5326073,"run":2}');
INSERT INTO "updates" VALUES(4,'sales','daily:UTC','2024-03-08',1.79822677357439613342e+09,0,NULL,'{"id":4,"asset":"sales","scheme":"daily:UTC","key":"2024-03-08","time":1798226773.5743961,"run":1,"value":["values/0/1-5bf7fed917178cc1.pickle","pickle",5,"b5df5fc560e5890ec9b2b0e595382376"]}');
INSERT INTO "updates" VALUES(5,'total','','',1.79822677366735959054e+09,0,NULL,'{"id":5,"asset":"total","scheme":"","key":"","time":1798226773.6673596,"run":3,"value":["values/0/3-f5c9a5886b4d29a3.pickle","pickle",5,"b5df5fc560e5890ec9b2b0e595382376"]}');
INSERT INTO "updates" VALUES(6,'left','','',1.79822677401220583914e+09,0,'l1','{"id":6,"asset":"left","scheme":"","key":"","time":1798226774.0122058,"extra":{"n":"l1"},"receipt":"l1"}');
INSERT INTO "updates" VALUES(7,'feed','','',1.7982267744855618477e+09,0,NULL,'{"id":7,"asset":"feed","scheme":"","key":"","time":1798226774.4855618,"extra":{"n":"one"}}');
INSERT INTO "updates" VALUES(8,'drops','','',1.79822677450976443295e+09,0,NULL,'{"id":8,"asset":"drops","scheme":"","key":"","time":1798226774.5097644,"uri":"/srv/sample/drop/one","extra":{"size":4,"change":"new"}}');
INSERT INTO "updates" VALUES(9,'left','','',1.79822678391338157651e+09,0,'l2','{"id":9,"asset":"left","scheme":"","key":"","time":1798226783.9133816,"extra":{"n":"l2"},"receipt":"l2"}');
INSERT INTO "updates" VALUES(10,'feed','','',1.79822678476316165927e+09,0,NULL,'{"id":10,"asset":"feed","scheme":"","key":"","time":1798226784.7631617,"extra":{"n":"two"}}');
INSERT INTO "updates" VALUES(11,'drops','','',1.79822678476316165927e+09,0,NULL,'{"id":11,"asset":"drops","scheme":"","key":"","time":1798226784.7631617,"uri":"/srv/sample/drop/two","extra":{"size":4,"change":"new"}}');
INSERT INTO "updates" VALUES(13,'returns','daily:UTC','2024-03-07',1.7982267871852641106e+09,0,NULL,'{"id":13,"asset":"returns","scheme":"daily:UTC","key":"2024-03-07","time":1798226787.185264,"run":7}');
INSERT INTO "updates" VALUES(14,'returns','daily:UTC','2024-03-06',1.79822679111611104015e+09,0,NULL,'{"id":14,"asset":"returns","scheme":"daily:UTC","key":"2024-03-06","time":1798226791.116111,"run":8}');
INSERT INTO "updates" VALUES(16,'sales','daily:UTC','2024-03-07',1.79822679390639066695e+09,0,NULL,'{"id":16,"asset":"sales","scheme":"daily:UTC","key":"2024-03-07","time":1798226793.9063907,"run":9,"value":["values/0/9-d3db0696d136d602.pickle","pickle",5,"88c41c8c31a3c25f1e6a855615be67a4"]}');
INSERT INTO "updates" VALUES(17,'sales','daily:UTC','2024-03-06',1.79822679394719696041e+09,0,NULL,'{"id":17,"asset":"sales","scheme":"daily:UTC","key":"2024-03-06","time":1798226793.947197,"run":10,"value":["values/0/10-928e83371450a67b.pickle","pickle",5,"31068125b3d6543518fbb7ce7878b1db"]}');
INSERT INTO "updates" VALUES(18,'sales','daily:UTC','2024-03-05',1.79822679397227835657e+09,0,NULL,'{"id":18,"asset":"sales","scheme":"daily:UTC","key":"2024-03-05","time":1798226793.9722784,"run":11,"value":["values/0/11-7aa2ea49f5a141dd.pickle","pickle",5,"d72b32613889b516a1e0c27d6522d91a"]}');
CREATE INDEX alerts_by_kind ON alerts (kind, id);
CREATE INDEX alerts_of_asset ON alerts (asset, id);
CREATE INDEX attempts_of_run ON attempts (run);
CREATE INDEX heads_in_snapshot ON heads (position) WHERE key = '';
CREATE INDEX live_requests ON requests (id) WHERE live;
CREATE UNIQUE INDEX one_live_attempt_per_step ON attempts (run, step) WHERE live;
CREATE UNIQUE INDEX one_live_run_per_slot ON runs (job, scheme, "key") WHERE state IN ('queued', 'running') AND NOT ad_hoc;
CREATE UNIQUE INDEX one_update_per_receipt ON updates (asset, receipt) WHERE receipt IS NOT NULL;
CREATE INDEX replies_by_time ON replies (time);
CREATE INDEX requests_by_kind ON requests (kind, id);
CREATE INDEX runs_by_state ON runs (state, id);
CREATE INDEX runs_of_job ON runs (job, state, id);
CREATE INDEX runs_of_partition ON runs ("key", job, id);
CREATE INDEX runs_of_request ON runs (request, state, id) WHERE request IS NOT NULL;
CREATE INDEX slots_in_snapshot ON slots (job) WHERE in_snapshot;
CREATE INDEX updates_of_asset ON updates (asset, id);
CREATE INDEX updates_of_partition ON updates (asset, "key", id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('inbox',8);
COMMIT;
