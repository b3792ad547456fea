struct packet { unsigned char kind; unsigned length; };
