struct table { char used; long keys[8]; };
