package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/grain/grain"
)

// start checks the folder's streams and starts a server on it. It checks copies
// first, if onCopies is set and the disk has room. A full disk must not keep out
// the workers that can empty it, so any other stream is checked on the new server.
func (s *Server) start(onCopies bool) error {
	f := s.folder
	suspects, err := f.surveyAll()
	if err != nil {
		return err
	}
	verdicts := make([]*verdict, len(suspects))
	if onCopies {
		if err := f.checkCopies(suspects, verdicts); err != nil {
			return err
		}
	}
	if err := os.WriteFile(f.path(runningFile), nil, 0o600); err != nil {
		return err
	}
	in, err := f.startInstance(f.dir)
	if err != nil {
		return err
	}
	if err := s.takeOver(in, suspects, verdicts); err != nil {
		in.stop()
		return err
	}
	s.current.Store(in)
	return nil
}

// checkCopies fills in the verdicts that the disk has room for. If no stream
// has lost a message, it rebuilds those that are damaged.
func (f *folder) checkCopies(suspects []*suspect, verdicts []*verdict) (err error) {
	for i, s := range suspects {
		if free := freeSpace(f.dir); free > 0 && free < 2*s.size {
			continue
		}
		if verdicts[i], err = f.checkCopy(s); err != nil && !errors.Is(err, grain.ErrFull) {
			return err
		}
	}
	if err := lossError(verdicts); err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	for i, v := range verdicts {
		if v != nil && v.damaged {
			if verdicts[i], err = f.rebuild(suspects[i], v.omitted); err != nil {
				return err
			}
		}
	}
	return nil
}

// takeOver checks the streams that have no verdict yet, and readies all for use.
func (s *Server) takeOver(in *instance, suspects []*suspect, verdicts []*verdict) (err error) {
	for i := range verdicts {
		if verdicts[i] == nil {
			if verdicts[i], err = s.folder.judge(in, suspects[i], ""); err != nil {
				return err
			}
		}
	}
	if err := lossError(verdicts); err != nil {
		return err
	}
	for _, v := range verdicts {
		if err := in.mend(v); err != nil {
			return fmt.Errorf("mend stream %s: %w", v.config.Name, err)
		}
		s.ledgers.reset(v.config.Name, v.ledger())
	}
	return nil
}

// mend deletes what is finished, and resets a consumer that would pass over any of the rest.
func (in *instance) mend(v *verdict) error {
	for _, consumer := range v.consumers {
		if v.readable.And(v.done) != nil {
			if _, err := in.js.ResetConsumerToSequence(context.Background(), v.config.Name, consumer.Name, 1); err != nil {
				return err
			}
		}
	}
	return in.deleteUnwanted(v.contents)
}
