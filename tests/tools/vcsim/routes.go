package main

import (
	"context"
	"encoding/json"
	"log"
	"net/http"
)

func routes(admin *admin, front *front) http.Handler {
	mux := http.NewServeMux()
	query(mux, "/vms", admin.vms)
	query(mux, "/templates", admin.templates)
	query(mux, "/rules", admin.rules)
	command(mux, "/link", admin.link)
	query(mux, "/disk-files", diskFiles)
	query(mux, "/datastore-urls", admin.datastoreURLs)
	query(mux, "/sessions", admin.sessions)
	query(mux, "/calls", front.calls)
	command(mux, "/add", admin.add)
	command(mux, "/destroy", admin.destroy)
	command(mux, "/power-off", admin.powerOff)
	command(mux, "/attach-volume", admin.attachVolume)
	command(mux, "/inject", front.inject)
	command(mux, "/clone-delay", func(_ context.Context, milliseconds int) error {
		delayClones(milliseconds)
		return nil
	})
	command(mux, "/end-sessions", func(ctx context.Context, _ any) error { return admin.endSessions(ctx) })
	return mux
}

func query[T any](mux *http.ServeMux, path string, read func(context.Context) (T, error)) {
	mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
		value, err := read(r.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		} else if err := json.NewEncoder(w).Encode(value); err != nil {
			log.Print(err)
		}
	})
}

func command[T any](mux *http.ServeMux, path string, act func(context.Context, T) error) {
	mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		var argument T
		err := json.NewDecoder(r.Body).Decode(&argument)
		if err == nil {
			err = act(r.Context(), argument)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})
}
