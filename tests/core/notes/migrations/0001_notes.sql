CREATE TABLE notes (book text NOT NULL, position serial, text text NOT NULL CHECK (text <> 'poison'));
