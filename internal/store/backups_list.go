package store

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/model"
)

// backupName matches neither a later part, a journal nor a key.
var backupName = regexp.MustCompile(`([a-z][a-z-]*)-(\d{8}-\d{6})-[a-z0-9]+\.json(\.age)?$`)

// Catalogue describes the backups in the place, oldest first.
func (b Backups) Catalogue(ctx context.Context, profiles []*model.Profile) (backups []model.Backup, err error) {
	folder, err := b.folder()
	if err != nil {
		return nil, err
	}
	documents, err := b.List(ctx, strings.TrimSuffix(within(folder, "x"), "x"))
	for _, document := range documents {
		name := backupName.FindStringSubmatch(document.Name)
		if name == nil {
			continue
		}
		backup := model.Backup{Path: document.Name, Command: name[1]}
		backup.Time, _ = time.Parse(stampLayout, name[2])
		if content, err := readSealed[Backup](ctx, b, "Backup", document.Name, maxBackup); err != nil {
			backup.Unread = strings.Replace(err.Error(), document.Name, "the backup", 1)
		} else {
			backup.Cluster, backup.Mesh = content.ClusterName, content.MeshAmong(profiles)
		}
		backups = append(backups, backup)
	}
	slices.SortStableFunc(backups, func(x, y model.Backup) int { return x.Time.Compare(y.Time) })
	return backups, err
}

// MeshAmong returns the first mesh that the backup's title names, or "".
func (b *Backup) MeshAmong(profiles []*model.Profile) string {
	for word := range strings.FieldsSeq(b.Title) {
		word = strings.TrimSuffix(strings.TrimRight(word, ",:"), "'s")
		for _, profile := range profiles {
			if strings.EqualFold(word, profile.Name) {
				return profile.Name
			}
		}
	}
	return ""
}
