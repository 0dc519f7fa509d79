INSERT INTO days VALUES ('{{ ds }}') RETURNING day
