BEGIN TRANSACTION;
CREATE TABLE actions (
        record INTEGER, time REAL, action TEXT, "by" TEXT, id TEXT, seconds REAL, erase INTEGER);
INSERT INTO "actions" VALUES(1,1800000009.92,'acknowledge','Ana',NULL,NULL,0);
INSERT INTO "actions" VALUES(1,1800000009.92,'verdict','Ana','7e4bc94e27-1',NULL,0);
INSERT INTO "actions" VALUES(1,1800000009.92,'pause','Ana',NULL,3.0,0);
INSERT INTO "actions" VALUES(1,1800000022.08,'missed_event','Ana',NULL,NULL,0);
INSERT INTO "actions" VALUES(2,1800000022.08,'new_patient','Ana',NULL,NULL,0);
INSERT INTO "actions" VALUES(-1,1800000009.5,'erase','root','7',NULL,1);
CREATE TABLE alerts (  -- A column for each field of the `alert` message.
        record INTEGER, id TEXT, kind TEXT, cause TEXT, "values" TEXT, state TEXT, reason TEXT,
        time REAL, since REAL, offset REAL, last_heard REAL, ended REAL, seconds REAL,
        reminder INTEGER, reminders INTEGER, acknowledged REAL, wait_seconds REAL, "by" TEXT,
        last_by TEXT, verdict TEXT, note TEXT, verdict_by TEXT,
        test INTEGER, deaf INTEGER, missed INTEGER, extra TEXT,
        UNIQUE (record, id));
INSERT INTO "alerts" VALUES(1,'7e4bc94e27-1','distress','scream','{"count": 1, "seconds": 3, "level_db": -12, "above_db": 28}','cleared','A scream was heard for 3 s, 28 dB above the room.',1800000022.08,1800000005.76,22.080000000000013,1800000007.36,1800000007.36,1.6,0,0,1800000009.92,4.16,'Ana',NULL,'needed','1/2 água','Ana',0,NULL,0,'{}');
INSERT INTO "alerts" VALUES(2,'62cc506eb2-1','distress','speech','{"count": 1, "seconds": 16, "level_db": -32, "above_db": 28}','raised','The voice sounded distressed over 16 s, 28 dB above the room.',1800000031.88,1800000031.88,1.9200000000000002,1800000045.96,NULL,14.08,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,'{}');
INSERT INTO "alerts" VALUES(2,'62cc506eb2-2','technical','source','{"detail": "Unplugged."}','cleared','Unplugged.',1800000049.28,1800000045.96,16.000000000000007,NULL,1800000049.28,3.32,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,1,0,'{}');
CREATE TABLE clock (  -- One row: the last write's moment, and the date for expiry.
        id INTEGER PRIMARY KEY, boot TEXT, uptime REAL, time REAL, elapsed REAL,
        trusted_time REAL, doubted_seconds REAL DEFAULT 0, doubted_jump REAL DEFAULT 0);
INSERT INTO "clock" VALUES(1,'boot 0',89.839989185333252,1800000059.84,59.839989185333252,1800000000.0,0.0,0.0);
CREATE TABLE displaced_seconds (  -- Those whose time came round again.
        record INTEGER, time INTEGER, tone INTEGER, distress_percent INTEGER, level_db INTEGER,
        milliseconds INTEGER, voice_milliseconds INTEGER);
INSERT INTO "displaced_seconds" VALUES(3,1800000008,3,56,-52,1000,0);
INSERT INTO "displaced_seconds" VALUES(3,1800000009,4,63,-51,1000,0);
INSERT INTO "displaced_seconds" VALUES(3,1800000010,0,NULL,-50,1000,0);
CREATE TABLE heard (
        record INTEGER, time REAL, offset REAL, what TEXT, seconds REAL, count INTEGER,
        level_db REAL);
INSERT INTO "heard" VALUES(1,1800000000.0,0.0,'talk',3.84,1,-32.0);
INSERT INTO "heard" VALUES(1,1800000005.12,5.12,'scream',1.92,1,-12.0);
INSERT INTO "heard" VALUES(2,1800000032.96,0.0,'talk',16.0,1,-32.0);
INSERT INTO "heard" VALUES(3,1800000009.0,5.0,'cough',1.5,2,-31.5);
CREATE TABLE messages (  -- Every status, alert, event and delivery as it was sent.
        id INTEGER PRIMARY KEY, record INTEGER, time REAL, message TEXT);
INSERT INTO "messages" VALUES(1,1,1800000000.32,'{"type":"status","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","time":"2027-01-15T08:00:00.320Z","state":"listening","reason":null,"problems":[],"source":"microphone","gap_seconds":0.0,"paused_until":null,"visitors_until":null,"voice":{"learnt":false,"progress":null,"refused":null}}');
INSERT INTO "messages" VALUES(2,1,1800000005.76,'{"type":"alert","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","id":"7e4bc94e27-1","kind":"distress","cause":"scream","values":{"count":1,"seconds":1,"level_db":-12,"above_db":28},"state":"raised","reason":"A scream was heard for 1 s, 28 dB above the room.","time":"2027-01-15T08:00:05.760Z","since":"2027-01-15T08:00:05.760Z","offset":5.760000000000001,"last_heard":"2027-01-15T08:00:05.760Z","seconds":0.0}');
INSERT INTO "messages" VALUES(3,1,1800000009.92,'{"type":"delivery","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","time":"2027-01-15T08:00:09.920Z","id":"7e4bc94e27-1","contact":"Zo\u00eb","ok":true}');
INSERT INTO "messages" VALUES(4,1,1800000009.92,'{"type":"alert","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","id":"7e4bc94e27-1","kind":"distress","cause":"scream","values":{"count":1,"seconds":3,"level_db":-12,"above_db":28},"state":"acknowledged","reason":"A scream was heard for 3 s, 28 dB above the room.","time":"2027-01-15T08:00:09.920Z","since":"2027-01-15T08:00:05.760Z","offset":9.920000000000003,"last_heard":"2027-01-15T08:00:07.360Z","seconds":1.6,"acknowledged":"2027-01-15T08:00:09.920Z","wait_seconds":4.16,"by":"Ana"}');
INSERT INTO "messages" VALUES(5,1,1800000009.92,'{"type":"alert","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","id":"7e4bc94e27-1","kind":"distress","cause":"scream","values":{"count":1,"seconds":3,"level_db":-12,"above_db":28},"state":"acknowledged","reason":"A scream was heard for 3 s, 28 dB above the room.","time":"2027-01-15T08:00:09.920Z","since":"2027-01-15T08:00:05.760Z","offset":9.920000000000003,"last_heard":"2027-01-15T08:00:07.360Z","seconds":1.6,"acknowledged":"2027-01-15T08:00:09.920Z","wait_seconds":4.16,"by":"Ana","verdict":"needed","note":"1/2 \u00e1gua","verdict_by":"Ana"}');
INSERT INTO "messages" VALUES(6,1,1800000009.92,'{"type":"event","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","event":"paused","time":"2027-01-15T08:00:09.920Z","seconds":3,"by":"Ana"}');
INSERT INTO "messages" VALUES(7,1,1800000009.92,'{"type":"status","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","time":"2027-01-15T08:00:09.920Z","state":"paused","reason":null,"problems":[],"source":"microphone","gap_seconds":0.0,"paused_until":"2027-01-15T08:00:12.920Z","visitors_until":null,"voice":{"learnt":false,"progress":null,"refused":null},"last_heard":{"what":"scream","time":"2027-01-15T08:00:07.040Z"}}');
INSERT INTO "messages" VALUES(8,1,1800000013.12,'{"type":"event","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","event":"paused","time":"2027-01-15T08:00:13.120Z","seconds":0}');
INSERT INTO "messages" VALUES(9,1,1800000013.12,'{"type":"status","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","time":"2027-01-15T08:00:13.120Z","state":"listening","reason":null,"problems":[],"source":"microphone","gap_seconds":0.0,"paused_until":null,"visitors_until":null,"voice":{"learnt":false,"progress":null,"refused":null},"last_heard":{"what":"scream","time":"2027-01-15T08:00:07.040Z"}}');
INSERT INTO "messages" VALUES(10,1,1800000022.08,'{"type":"event","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","event":"missed_event","time":"2027-01-15T08:00:22.080Z","by":"Ana","note":"Fell"}');
INSERT INTO "messages" VALUES(11,1,1800000022.08,'{"type":"event","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","event":"episode_ended","time":"2027-01-15T08:00:22.080Z","seconds":1.6,"id":"7e4bc94e27-1","last_heard":"2027-01-15T08:00:07.360Z","cause":"scream","values":{"count":1,"seconds":3,"level_db":-12,"above_db":28},"reason":"A scream was heard for 3 s, 28 dB above the room."}');
INSERT INTO "messages" VALUES(12,1,1800000022.08,'{"type":"alert","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","id":"7e4bc94e27-1","kind":"distress","cause":"scream","values":{"count":1,"seconds":3,"level_db":-12,"above_db":28},"state":"cleared","reason":"A scream was heard for 3 s, 28 dB above the room.","time":"2027-01-15T08:00:22.080Z","since":"2027-01-15T08:00:05.760Z","offset":22.080000000000013,"last_heard":"2027-01-15T08:00:07.360Z","ended":"2027-01-15T08:00:07.360Z","seconds":1.6,"acknowledged":"2027-01-15T08:00:09.920Z","wait_seconds":4.16,"by":"Ana","verdict":"needed","note":"1/2 \u00e1gua","verdict_by":"Ana"}');
INSERT INTO "messages" VALUES(13,2,1800000022.08,'{"type":"event","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","event":"new_patient","time":"2027-01-15T08:00:22.080Z","erase":false}');
INSERT INTO "messages" VALUES(14,2,1800000022.08,'{"type":"status","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","time":"2027-01-15T08:00:22.080Z","state":"listening","reason":null,"problems":[],"source":"microphone","gap_seconds":0.0,"paused_until":null,"visitors_until":null,"voice":{"learnt":false,"progress":null,"refused":null}}');
INSERT INTO "messages" VALUES(15,2,1800000030.28,'{"type":"status","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","time":"2027-01-15T08:00:30.280Z","state":"listening","reason":null,"problems":[],"source":"microphone","gap_seconds":0.0,"paused_until":null,"visitors_until":null,"voice":{"learnt":false,"progress":null,"refused":null}}');
INSERT INTO "messages" VALUES(16,2,1800000031.88,'{"type":"alert","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","id":"62cc506eb2-1","kind":"distress","cause":"speech","values":{"count":1,"seconds":2,"level_db":-32,"above_db":28},"state":"raised","reason":"The voice sounded distressed over 2 s, 28 dB above the room.","time":"2027-01-15T08:00:31.880Z","since":"2027-01-15T08:00:31.880Z","offset":1.9200000000000002,"last_heard":"2027-01-15T08:00:31.880Z","seconds":0.0}');
INSERT INTO "messages" VALUES(17,2,1800000045.96,'{"type":"status","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","time":"2027-01-15T08:00:45.960Z","state":"fault","reason":"Unplugged.","problems":[{"code":"source","values":{"detail":"Unplugged."}}],"source":"microphone","gap_seconds":0.0,"paused_until":null,"visitors_until":null,"voice":{"learnt":false,"progress":null,"refused":null}}');
INSERT INTO "messages" VALUES(18,2,1800000045.96,'{"type":"alert","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","id":"62cc506eb2-2","kind":"technical","cause":"source","values":{"detail":"Unplugged."},"state":"raised","reason":"Unplugged.","time":"2027-01-15T08:00:45.960Z","since":"2027-01-15T08:00:45.960Z","offset":16.000000000000007,"deaf":true}');
INSERT INTO "messages" VALUES(19,2,1800000049.28,'{"type":"status","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","time":"2027-01-15T08:00:49.280Z","state":"listening","reason":null,"problems":[],"source":"microphone","gap_seconds":0.0,"paused_until":null,"visitors_until":null,"voice":{"learnt":false,"progress":null,"refused":null}}');
INSERT INTO "messages" VALUES(20,2,1800000049.28,'{"type":"alert","bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","id":"62cc506eb2-2","kind":"technical","cause":"source","values":{"detail":"Unplugged."},"state":"cleared","reason":"Unplugged.","time":"2027-01-15T08:00:49.280Z","since":"2027-01-15T08:00:45.960Z","offset":16.000000000000007,"ended":"2027-01-15T08:00:49.280Z","seconds":3.32,"deaf":true}');
CREATE TABLE minutes (  -- The sums of the seconds, for long timelines.
        record INTEGER, time INTEGER, tone INTEGER, seconds INTEGER, distress_percent INTEGER,
        milliseconds INTEGER, voice_milliseconds INTEGER,
        PRIMARY KEY (record, time, tone)) WITHOUT ROWID;
INSERT INTO "minutes" VALUES(1,1800000000,0,12,0,11520,0);
INSERT INTO "minutes" VALUES(1,1800000000,1,3,0,2880,0);
INSERT INTO "minutes" VALUES(1,1800000000,5,3,256,2880,2240);
INSERT INTO "minutes" VALUES(1,1800000000,6,5,45,4800,4800);
INSERT INTO "minutes" VALUES(2,1800000000,0,14,0,14080,0);
INSERT INTO "minutes" VALUES(2,1800000000,2,3,0,3000,0);
INSERT INTO "minutes" VALUES(2,1800000000,9,16,1520,16000,16000);
INSERT INTO "minutes" VALUES(3,1800000000,0,3,0,3000,0);
INSERT INTO "minutes" VALUES(3,1800000000,1,2,0,2000,0);
INSERT INTO "minutes" VALUES(3,1800000000,2,2,0,2000,0);
INSERT INTO "minutes" VALUES(3,1800000000,3,2,147,2000,0);
INSERT INTO "minutes" VALUES(3,1800000000,4,2,91,2000,0);
CREATE TABLE records (
        id INTEGER PRIMARY KEY AUTOINCREMENT, bed TEXT NOT NULL,
        state TEXT,  -- What a restart needs, while the record is open.
        key TEXT, open INTEGER NOT NULL DEFAULT 1, former_names TEXT NOT NULL DEFAULT '[]');
INSERT INTO "records" VALUES(1,'=Quarto "São João", 4',NULL,'68ae14d945500b9e',0,'[]');
INSERT INTO "records" VALUES(2,'=Quarto "São João", 4','{"bed":"=Quarto \"S\u00e3o Jo\u00e3o\", 4","source":"microphone","saved_at":59.83998918533325,"mode_ends_at":{},"raised_at":{"62cc506eb2-1":31.87999439239502},"episodes":[{"id":"62cc506eb2-1","heard_at":45.959989252090445,"told_at":31.87998925209044}],"voice":null,"scheduled":null,"last_heard":{"what":"talk","time":"2027-01-15T08:00:48.960Z"},"coughs":0}','ec061cf19766106d',1,'[]');
INSERT INTO "records" VALUES(3,'Bay 2',NULL,'bbbbbbbbbbbbbbbb',1,'[]');
CREATE TABLE seconds (
        record INTEGER, time INTEGER, tone INTEGER NOT NULL,
        distress_percent INTEGER, level_db INTEGER,
        milliseconds INTEGER NOT NULL DEFAULT 1000,
        voice_milliseconds INTEGER,  -- Null from format 1, which counted whole seconds.
        PRIMARY KEY (record, time)) WITHOUT ROWID;
INSERT INTO "seconds" VALUES(1,1800000000,6,9,-32,960,960);
INSERT INTO "seconds" VALUES(1,1800000001,6,9,-32,960,960);
INSERT INTO "seconds" VALUES(1,1800000002,6,9,-32,960,960);
INSERT INTO "seconds" VALUES(1,1800000003,6,9,-32,960,960);
INSERT INTO "seconds" VALUES(1,1800000004,6,9,-32,960,960);
INSERT INTO "seconds" VALUES(1,1800000005,5,66,-12,960,960);
INSERT INTO "seconds" VALUES(1,1800000006,5,95,-12,960,960);
INSERT INTO "seconds" VALUES(1,1800000007,5,95,-12,960,320);
INSERT INTO "seconds" VALUES(1,1800000008,0,NULL,-40,1280,0);
INSERT INTO "seconds" VALUES(1,1800000009,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(1,1800000010,1,NULL,NULL,960,0);
INSERT INTO "seconds" VALUES(1,1800000011,1,NULL,NULL,960,0);
INSERT INTO "seconds" VALUES(1,1800000012,1,NULL,NULL,960,0);
INSERT INTO "seconds" VALUES(1,1800000013,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(1,1800000014,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(1,1800000015,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(1,1800000016,0,NULL,-40,1280,0);
INSERT INTO "seconds" VALUES(1,1800000017,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(1,1800000018,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(1,1800000019,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(1,1800000020,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(1,1800000021,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(1,1800000022,0,NULL,-40,320,0);
INSERT INTO "seconds" VALUES(2,1800000022,0,NULL,-40,640,0);
INSERT INTO "seconds" VALUES(2,1800000023,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(2,1800000024,0,NULL,-40,1280,0);
INSERT INTO "seconds" VALUES(2,1800000030,9,95,-32,960,960);
INSERT INTO "seconds" VALUES(2,1800000031,9,95,-32,960,960);
INSERT INTO "seconds" VALUES(2,1800000032,9,95,-32,960,960);
INSERT INTO "seconds" VALUES(2,1800000033,9,95,-32,960,960);
INSERT INTO "seconds" VALUES(2,1800000034,9,95,-32,960,960);
INSERT INTO "seconds" VALUES(2,1800000035,9,95,-32,960,960);
INSERT INTO "seconds" VALUES(2,1800000036,9,95,-32,960,960);
INSERT INTO "seconds" VALUES(2,1800000037,9,95,-32,1280,1280);
INSERT INTO "seconds" VALUES(2,1800000038,9,95,-32,960,960);
INSERT INTO "seconds" VALUES(2,1800000039,9,95,-32,960,960);
INSERT INTO "seconds" VALUES(2,1800000040,9,95,-32,960,960);
INSERT INTO "seconds" VALUES(2,1800000041,9,95,-32,960,960);
INSERT INTO "seconds" VALUES(2,1800000042,9,95,-32,960,960);
INSERT INTO "seconds" VALUES(2,1800000043,9,95,-32,960,960);
INSERT INTO "seconds" VALUES(2,1800000044,9,95,-32,960,960);
INSERT INTO "seconds" VALUES(2,1800000045,9,95,-32,1280,1280);
INSERT INTO "seconds" VALUES(2,1800000046,2,NULL,NULL,1000,0);
INSERT INTO "seconds" VALUES(2,1800000047,2,NULL,NULL,1000,0);
INSERT INTO "seconds" VALUES(2,1800000048,2,NULL,NULL,1000,0);
INSERT INTO "seconds" VALUES(2,1800000049,0,NULL,-40,1280,0);
INSERT INTO "seconds" VALUES(2,1800000050,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(2,1800000051,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(2,1800000052,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(2,1800000053,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(2,1800000054,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(2,1800000055,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(2,1800000056,0,NULL,-40,1280,0);
INSERT INTO "seconds" VALUES(2,1800000057,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(2,1800000058,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(2,1800000059,0,NULL,-40,960,0);
INSERT INTO "seconds" VALUES(3,1800000004,4,28,-56,1000,0);
INSERT INTO "seconds" VALUES(3,1800000005,0,NULL,-55,1000,0);
INSERT INTO "seconds" VALUES(3,1800000006,1,NULL,-54,1000,0);
INSERT INTO "seconds" VALUES(3,1800000007,2,NULL,-53,1000,0);
INSERT INTO "seconds" VALUES(3,1800000008,3,56,-52,1000,0);
INSERT INTO "seconds" VALUES(3,1800000009,4,63,-51,1000,0);
INSERT INTO "seconds" VALUES(3,1800000010,0,NULL,-50,1000,0);
INSERT INTO "seconds" VALUES(3,1800000011,1,NULL,-49,1000,0);
INSERT INTO "seconds" VALUES(3,1800000012,2,NULL,-48,1000,0);
INSERT INTO "seconds" VALUES(3,1800000013,3,91,-47,1000,0);
INSERT INTO "seconds" VALUES(3,1800000020,0,NULL,-40,1000,0);
CREATE INDEX messages_by_time ON messages (record, time);
CREATE UNIQUE INDEX records_by_key ON records (key);
CREATE TRIGGER by_minute AFTER INSERT ON seconds BEGIN
        INSERT INTO minutes VALUES (
            new.record, new.time / 60 * 60, new.tone, 1, ifnull(new.distress_percent, 0),
            new.milliseconds, new.voice_milliseconds)
        ON CONFLICT (record, time, tone) DO UPDATE SET
            seconds = seconds + 1,
            distress_percent = distress_percent + excluded.distress_percent,
            milliseconds = milliseconds + excluded.milliseconds,
            voice_milliseconds = voice_milliseconds + excluded.voice_milliseconds;
    END;
CREATE INDEX alerts_by_time ON alerts (record, time);
CREATE INDEX open_alerts_by_record ON alerts (record) WHERE state != 'cleared';
CREATE INDEX heard_by_time ON heard (record, time);
CREATE INDEX actions_by_time ON actions (record, time);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('records',3);
COMMIT;
PRAGMA user_version = 2;
